// Package backend answers every outgoing call of a sandbox's API server and Pods.
// It routes Services to Pods, serves cluster DNS, answers for the webhooks and APIServices of Pods
// that have no program, and simulates storage and load balancers.
package backend

import (
	"context"
	"errors"
	"slices"
	"time"

	extensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	extensionsinformers "k8s.io/apiextensions-apiserver/pkg/client/informers/externalversions"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	aggregator "k8s.io/kube-aggregator/pkg/client/clientset_generated/clientset"
	aggregatorinformers "k8s.io/kube-aggregator/pkg/client/informers/externalversions"

	"dunnage.dev/dunnage/internal/sandbox/node"
	"dunnage.dev/dunnage/internal/sandbox/pki"
	"dunnage.dev/dunnage/internal/sandbox/queue"
)

// FieldManager owns the fields that the simulated controllers write.
const FieldManager = "sandbox-stand-in"

const retryDelay = 20 * time.Millisecond

// Backends resolves and dials for the API server.
type Backends struct {
	node  *node.Node
	ca    *pki.Pair
	notes *notes

	core       kubernetes.Interface
	extensions extensions.Interface
	aggregator aggregator.Interface

	shared      informers.SharedInformerFactory
	crds        extensionsinformers.SharedInformerFactory
	apiServices aggregatorinformers.SharedInformerFactory

	queues []*queue.Queue
}

// New registers informers with shared, which the caller starts.
func New(config *rest.Config, shared informers.SharedInformerFactory, n *node.Node) (*Backends, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = FieldManager
	b := &Backends{node: n, shared: shared, notes: newNotes()}
	var errs [4]error
	b.ca, errs[0] = pki.NewCA("sandbox simulation")
	b.core, errs[1] = kubernetes.NewForConfig(config)
	b.extensions, errs[2] = extensions.NewForConfig(config)
	b.aggregator, errs[3] = aggregator.NewForConfig(config)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	b.crds = extensionsinformers.NewSharedInformerFactoryWithOptions(b.extensions, 0, extensionsinformers.WithTransform(dropSchemas))
	b.apiServices = aggregatorinformers.NewSharedInformerFactory(b.aggregator, 0)

	n.OnNetwork(b.serveNetwork)
	injector := queue.New(retryDelay, b.inject)
	pvcs := queue.New(retryDelay, b.bindPVC)
	volumes := queue.New(retryDelay, b.syncVolume)
	balancers := queue.New(retryDelay, b.balance)
	b.queues = []*queue.Queue{injector, pvcs, volumes, balancers}
	core, admission := shared.Core().V1(), shared.Admissionregistration().V1()
	err := errors.Join(
		pvcs.Watch(core.PersistentVolumeClaims().Informer()),
		volumes.Watch(core.PersistentVolumes().Informer()),
		queue.OnChange(core.PersistentVolumeClaims().Informer(), func(pvc cache.ObjectName) { b.volumesOf(pvc, volumes.Add) }),
		balancers.Watch(core.Services().Informer()))
	for _, informer := range append(b.APIInformers(),
		admission.MutatingWebhookConfigurations().Informer(), admission.ValidatingWebhookConfigurations().Informer(),
		core.Services().Informer(), shared.Discovery().V1().EndpointSlices().Informer(),
	) {
		err = errors.Join(err, queue.OnChange(informer, func(cache.ObjectName) { injector.Add("") }))
	}
	return b, err
}

// APIInformers returns the informers of the objects that add kinds to the API.
func (b *Backends) APIInformers() []cache.SharedInformer {
	return []cache.SharedInformer{
		b.crds.Apiextensions().V1().CustomResourceDefinitions().Informer(),
		b.apiServices.Apiregistration().V1().APIServices().Informer(),
	}
}

// CA returns the certificate that signs those of the simulated servers, in PEM.
func (b *Backends) CA() []byte { return slices.Clone(b.ca.Cert) }

// Start begins to serve. The API server must be up.
func (b *Backends) Start(ctx context.Context) error {
	b.crds.Start(ctx.Done())
	b.apiServices.Start(ctx.Done())
	for _, q := range b.queues {
		go q.Run(ctx, 1)
	}
	return b.serve()
}
