package node

import (
	"fmt"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/sandbox/wire"
)

// notes remembers, for the whole life of the sandbox, what the node simulated or tolerated.
type notes struct {
	mu sync.Mutex
	// simulated has the workloads in which each image was simulated, and pulled the images that really ran in some Pod.
	simulated map[string]sets.Set[string]
	pulled    sets.Set[string]
	seen      sets.Set[source]
	needs     sets.Set[need]
	warnings  sets.Set[wire.Warning]
	// outsideNames are the names that each workload looked up in vain.
	outsideNames map[string]sets.Set[string]
}

// mostOutsideNames bounds the names that the report lists for one workload.
const mostOutsideNames = 10

type need struct {
	workload string
	source   source
}

func newNotes() *notes {
	return &notes{
		simulated: map[string]sets.Set[string]{}, pulled: sets.New[string](), seen: sets.New[source](), needs: sets.New[need](),
		warnings: sets.New[wire.Warning](), outsideNames: map[string]sets.Set[string]{},
	}
}

func (noted *notes) admit(p *pod) {
	noted.mu.Lock()
	defer noted.mu.Unlock()
	for _, c := range p.containers {
		switch name := c.spec.Image; {
		case !c.isSimulated():
			noted.pulled.Insert(name)
		case noted.simulated[name] == nil:
			noted.simulated[name] = sets.New(workload(p.object))
		default:
			noted.simulated[name].Insert(workload(p.object))
		}
	}
	for source, required := range p.sources {
		if required {
			noted.needs.Insert(need{workload(p.object), source})
		}
	}
}

func (noted *notes) existed(s source) {
	noted.mu.Lock()
	defer noted.mu.Unlock()
	noted.seen.Insert(s)
}

func (noted *notes) warn(pod *corev1.Pod, message string) {
	noted.mu.Lock()
	defer noted.mu.Unlock()
	noted.warnings.Insert(wire.Warning{Object: workload(pod), Message: message})
}

func (noted *notes) outsideName(pod *corev1.Pod, name string) {
	noted.mu.Lock()
	defer noted.mu.Unlock()
	switch names := noted.outsideNames[workload(pod)]; {
	case names == nil:
		noted.outsideNames[workload(pod)] = sets.New(name)
	case names.Len() < mostOutsideNames:
		names.Insert(name)
	}
}

// Report returns the images that were simulated, and the warnings in no order.
func (n *Node) Report() wire.Report {
	noted := n.notes
	noted.mu.Lock()
	defer noted.mu.Unlock()
	report := wire.Report{Images: sets.List(sets.KeySet(noted.simulated)), Warnings: noted.warnings.UnsortedList()}
	// An operator may create a workload from its own image, as OLM does for its package server.
	for name := range noted.pulled {
		for object := range noted.simulated[name] {
			message := fmt.Sprintf("was simulated, though its image ran in other Pods; to run it too, add --pull=%s", name)
			report.Warnings = append(report.Warnings, wire.Warning{Object: object, Message: message})
		}
	}
	for need := range noted.needs {
		if !noted.seen.Has(need.source) {
			report.Warnings = append(report.Warnings, wire.Warning{
				Object: need.workload,
				Message: fmt.Sprintf("needs %s %s, which nothing created here; in a cluster that lacks it too, its Pod would wait",
					need.source.kind, need.source.name),
			})
		}
	}
	for object, names := range noted.outsideNames {
		message := "looked up " + strings.Join(sets.List(names), ", ") + ", but the sandbox has no outside network"
		report.Warnings = append(report.Warnings, wire.Warning{Object: object, Message: message})
	}
	return report
}

// workload names the object that a user wrote, rather than a generated Pod.
func workload(pod *corev1.Pod) string {
	kind, name := "Pod", pod.Name
	if owner := metav1.GetControllerOf(pod); owner != nil {
		kind, name = owner.Kind, owner.Name
	}
	if deployment, ok := strings.CutSuffix(name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok && kind == "ReplicaSet" {
		kind, name = "Deployment", deployment
	}
	return kind + " " + pod.Namespace + "/" + name
}
