package plane

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/pkg/controller/garbagecollector"

	"dunnage.dev/dunnage/internal/sandbox/queue"
)

const (
	discoveryPeriod = 300 * time.Millisecond // Between discovery requests, while the APIs are changing.
	discoveryLag    = 2 * time.Second        // How long after a change discovery may still follow.
	discoveryIdle   = 15 * time.Second       // Between discovery requests otherwise.
)

// collector is the stock garbage collector, told of new kinds at once.
type collector struct {
	*garbagecollector.GarbageCollector
	discovery *blockingDiscovery
}

func newCollector(
	ctx context.Context, client kubernetes.Interface, objects metadata.Interface, apis []cache.SharedInformer,
) (controller, error) {
	blocking := &blockingDiscovery{ServerResourcesInterface: client.Discovery(), changed: make(chan struct{}, 1)}
	for _, informer := range apis {
		if err := queue.OnChange(informer, func(cache.ObjectName) { queue.Poke(blocking.changed) }); err != nil {
			return nil, err
		}
	}
	queue.Poke(blocking.changed)
	started := make(chan struct{})
	close(started)
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(client.Discovery()))
	ignored := garbagecollector.DefaultIgnoredResources()
	gc, err := garbagecollector.NewGarbageCollector(ctx, client, objects, mapper, ignored, monitors{objects}, started)
	return collector{gc, blocking}, err
}

func (c collector) Run(ctx context.Context, workers int) {
	go c.Sync(ctx, c.discovery, discoveryPeriod)
	c.GarbageCollector.Run(ctx, workers, 5*time.Second)
}

// blockingDiscovery turns the collector's polling into waiting: it does not
// answer until a CRD or APIService has changed.
type blockingDiscovery struct {
	discovery.ServerResourcesInterface
	changed   chan struct{}
	busyUntil time.Time
}

func (d *blockingDiscovery) ServerPreferredResources() ([]*metav1.APIResourceList, error) {
	pause := discoveryIdle
	if time.Now().Before(d.busyUntil) {
		pause = 0
	}
	select {
	case <-d.changed:
		d.busyUntil = time.Now().Add(discoveryLag)
	case <-time.After(pause):
	}
	return d.ServerResourcesInterface.ServerPreferredResources()
}

// monitors gives the collector informers that stop when their kind is removed. A
// shared informer would keep asking for the kind, ever more rarely, and so be up to a
// minute late when the kind returns.
type monitors struct{ objects metadata.Interface }

func (m monitors) ForResource(resource schema.GroupVersionResource) (informers.GenericInformer, error) {
	return monitor{metadatainformer.NewFilteredMetadataInformer(m.objects, resource, metav1.NamespaceAll, 0, cache.Indexers{}, nil)}, nil
}

func (monitors) Start(<-chan struct{}) {}

type monitor struct{ informers.GenericInformer }

func (m monitor) Informer() cache.SharedIndexInformer {
	return ownedInformer{m.GenericInformer.Informer()}
}

// ownedInformer runs when, and for as long as, the collector runs its controller.
type ownedInformer struct{ cache.SharedIndexInformer }

func (i ownedInformer) GetController() cache.Controller { return i.SharedIndexInformer }
