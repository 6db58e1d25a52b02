package pull

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	sandboxinfo "dunnage.dev/dunnage/internal/sandbox/info"
)

// longestChain is the number of objects from a Pod up to what a user writes, as in Pod, Job, CronJob.
const longestChain = 3

// Wanted reports whether the node pulls the image of one of a Pod's containers. A local program wins over the image.
// After an error, ask again.
func Wanted(
	ctx context.Context, client kubernetes.Interface, info sandboxinfo.Info, given *Given, pod *corev1.Pod, image string,
) (bool, error) {
	switch {
	case info.Index(image) >= 0:
		return false, nil
	case info.Pull.Names(image):
		return true, nil
	case !info.Pull.Installed:
		return false, nil
	case !given.Has(image):
		// An operator can write under any field manager, edit its own Deployment, or change a Pod with a webhook. If it
		// could pick the image, it could send what it has read to a registry, as a part of the name.
		return false, nil
	}
	var object metav1.Object = pod
	for range longestChain {
		if slices.ContainsFunc(object.GetManagedFields(), installerWroteContainers) {
			return true, nil
		}
		owner, err := controllerOf(ctx, client, object)
		if apierrors.IsNotFound(err) {
			return false, nil // The garbage collector is about to delete the Pod.
		}
		if err != nil {
			return false, fmt.Errorf("read the owner of %s: %w", object.GetName(), err)
		}
		if owner == nil {
			break
		}
		object = owner
	}
	return false, nil
}

// installerWroteContainers tells a bundle's workload from an operator's. Neither the image nor the labels can: operators
// start Pods of their own image, and copy a custom resource's labels to what they create. "kubectl scale" does not count.
func installerWroteContainers(entry metav1.ManagedFieldsEntry) bool {
	installer := entry.Manager == "dunnage" || entry.Manager == "helm" || strings.HasPrefix(entry.Manager, "kubectl")
	return installer && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:containers"`))
}

// controllerOf returns the workload that controls an object, or nil if that is not one of Kubernetes' own.
func controllerOf(ctx context.Context, client kubernetes.Interface, object metav1.Object) (metav1.Object, error) {
	owner := metav1.GetControllerOf(object)
	if owner == nil {
		return nil, nil
	}
	namespace, options := object.GetNamespace(), metav1.GetOptions{}
	switch owner.APIVersion + " " + owner.Kind {
	case "v1 ReplicationController":
		return client.CoreV1().ReplicationControllers(namespace).Get(ctx, owner.Name, options)
	case "apps/v1 ReplicaSet":
		return client.AppsV1().ReplicaSets(namespace).Get(ctx, owner.Name, options)
	case "apps/v1 Deployment":
		return client.AppsV1().Deployments(namespace).Get(ctx, owner.Name, options)
	case "apps/v1 StatefulSet":
		return client.AppsV1().StatefulSets(namespace).Get(ctx, owner.Name, options)
	case "apps/v1 DaemonSet":
		return client.AppsV1().DaemonSets(namespace).Get(ctx, owner.Name, options)
	case "batch/v1 Job":
		return client.BatchV1().Jobs(namespace).Get(ctx, owner.Name, options)
	case "batch/v1 CronJob":
		return client.BatchV1().CronJobs(namespace).Get(ctx, owner.Name, options)
	}
	return nil, nil
}

// Secrets returns a Pod's pull secrets, which include those of its ServiceAccount. As a kubelet does, it leaves out
// one that cannot be read.
func Secrets(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) []Secret {
	var secrets []Secret
	for _, reference := range pod.Spec.ImagePullSecrets {
		secret, err := client.CoreV1().Secrets(pod.Namespace).Get(ctx, reference.Name, metav1.GetOptions{})
		if err == nil {
			secrets = append(secrets, secret.Data)
		}
	}
	return secrets
}
