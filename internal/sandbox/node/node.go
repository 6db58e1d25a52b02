// Package node is a sandbox's only node. It schedules every Pod to itself, and does for it what a kubelet does. A
// container's runner simulates it, starts a local program in its place, or runs its image.
package node

import (
	"context"
	"encoding/binary"
	"errors"
	"net/netip"
	goruntime "runtime"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"dunnage.dev/dunnage/internal/sandbox/queue"
	"dunnage.dev/dunnage/internal/sandbox/runtime"
)

// Name is the name of the Node object.
const Name = "sandbox"

// Node runs Pods.
type Node struct {
	host   *Host
	config *rest.Config
	client kubernetes.Interface
	notes  *notes

	events chan podEvent
	// network starts the Pods' network on its first call. serveNetwork is then called.
	network      func() (*runtime.Node, error)
	serveNetwork func(*runtime.Node) error

	mu      sync.Mutex
	pods    map[types.UID]*pod
	byIP    map[netip.Addr]*pod
	started uint32
}

type podEvent struct {
	pod  *corev1.Pod
	gone bool
}

// New returns a node that does nothing until Start.
func New(host *Host, config *rest.Config, shared informers.SharedInformerFactory) (*Node, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = "kubelet"
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	n := &Node{
		host: host, config: config, client: client, notes: newNotes(),
		events: make(chan podEvent), pods: map[types.UID]*pod{}, byIP: map[netip.Addr]*pod{},
	}
	n.network = sync.OnceValues(n.startNetwork)
	core := shared.Core().V1()
	_, err = core.Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) { n.events <- podEvent{pod: object.(*corev1.Pod)} },
		UpdateFunc: func(before, after any) {
			if old := before.(*corev1.Pod); old.UID != after.(*corev1.Pod).UID {
				n.events <- podEvent{pod: old, gone: true}
			}
			n.events <- podEvent{pod: after.(*corev1.Pod)}
		},
		DeleteFunc: func(object any) {
			if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			n.events <- podEvent{pod: object.(*corev1.Pod), gone: true}
		},
	})
	return n, errors.Join(err,
		n.watchSources(kindSecret, core.Secrets().Informer()),
		n.watchSources(kindConfigMap, core.ConfigMaps().Informer()),
		n.watchSources(kindPVC, core.PersistentVolumeClaims().Informer()))
}

// Start registers the node and begins to run Pods.
func (n *Node) Start(ctx context.Context) error {
	if err := n.serveLogs(); err != nil {
		return err
	}
	if n.host.Request.Pull.Any() {
		go func() { _, _ = n.network() }() // So the first Pod need not wait for it. That Pod gets the error.
	}
	go func() {
		for event := range n.events {
			n.dispatch(ctx, event)
		}
	}()
	_, err := n.client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: Name, Labels: map[string]string{
			corev1.LabelHostname: Name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: goruntime.GOARCH,
		}},
		Status: corev1.NodeStatus{
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: IP}},
			Conditions: []corev1.NodeCondition{
				{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "Simulated", LastTransitionTime: metav1.Now()},
			},
		},
	}, metav1.CreateOptions{})
	return err
}

func (n *Node) dispatch(ctx context.Context, event podEvent) {
	n.mu.Lock()
	defer n.mu.Unlock()
	p, known := n.pods[event.pod.UID]
	switch {
	case event.gone && known:
		delete(n.pods, event.pod.UID)
		delete(n.byIP, p.ip)
		p.forget()
	case known:
		p.update(event.pod)
	case !event.gone && len(event.pod.Spec.SchedulingGates) == 0:
		ip := netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, firstPodIP+n.started)))
		n.started++
		p = startPod(ctx, n, event.pod, ip)
		n.pods[event.pod.UID], n.byIP[ip] = p, p
	}
}

// watchSources follows one kind of object that Pods mount.
func (n *Node) watchSources(kind string, informer cache.SharedInformer) error {
	return queue.OnChange(informer, func(name cache.ObjectName) {
		changed := source{kind, name}
		n.notes.existed(changed)
		n.mu.Lock()
		defer n.mu.Unlock()
		for _, p := range n.pods {
			if _, uses := p.sources[changed]; uses {
				p.sourceChanged()
			}
		}
	})
}
