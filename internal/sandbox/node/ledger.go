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

// ledger remembers, for the whole life of the sandbox, what the node let pass.
type ledger struct {
	mu       sync.Mutex
	images   sets.Set[string]
	seen     sets.Set[source]
	needs    sets.Set[need]
	warnings sets.Set[wire.Warning]
}

type need struct {
	workload string
	source   source
}

func newLedger() *ledger {
	return &ledger{images: sets.New[string](), seen: sets.New[source](), needs: sets.New[need](), warnings: sets.New[wire.Warning]()}
}

func (l *ledger) admit(p *pod) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range p.containers {
		if c.command == nil {
			l.images.Insert(c.spec.Image)
		}
	}
	for source, required := range p.sources {
		if required {
			l.needs.Insert(need{workload(p.object), source})
		}
	}
}

func (l *ledger) existed(s source) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seen.Insert(s)
}

func (l *ledger) warn(pod *corev1.Pod, message string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.warnings.Insert(wire.Warning{Object: workload(pod), Message: message})
}

// Report returns the images that were stood in for, and the warnings in no order.
func (n *Node) Report() wire.Report {
	l := n.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	report := wire.Report{Images: sets.List(l.images), Warnings: l.warnings.UnsortedList()}
	for need := range l.needs {
		if !l.seen.Has(need.source) {
			report.Warnings = append(report.Warnings, wire.Warning{
				Object:  need.workload,
				Message: fmt.Sprintf("needs %s %s, which nothing created; on a real node its Pod would wait", need.source.kind, need.source.name),
			})
		}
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
