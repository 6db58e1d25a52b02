package plane

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/pkg/controller/namespace/deletion"

	"dunnage.dev/dunnage/internal/sandbox/queue"
)

// settle lets writes land that were admitted before the namespace began to
// terminate. The stock controller waits 5 s, for the sake of other API servers.
const settle = 50 * time.Millisecond

// newNamespaceController drives the stock deleter.
func newNamespaceController(
	ctx context.Context, client kubernetes.Interface, objects metadata.Interface, namespaces coreinformers.NamespaceInformer,
) (controller, error) {
	deleter := deletion.NewNamespacedResourcesDeleter(ctx, client.CoreV1().Namespaces(), objects, client.CoreV1(),
		client.Discovery().ServerPreferredNamespacedResources, corev1.FinalizerKubernetes)
	deletions := queue.New(100*time.Millisecond, deleter.Delete)
	terminating := func(object any) bool {
		namespace, ok := object.(*corev1.Namespace)
		return ok && namespace.DeletionTimestamp != nil
	}
	// Only the change to terminating counts: the deleter's own status updates would set it off again.
	_, err := namespaces.Informer().AddEventHandler(cache.FilteringResourceEventHandler{
		FilterFunc: terminating,
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
			deletions.AddAfter(object.(*corev1.Namespace).Name, settle)
		}},
	})
	return deletions, err
}
