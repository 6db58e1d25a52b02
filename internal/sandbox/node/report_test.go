package node

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTheReportSaysWhereAPulledImageWasSimulated(t *testing.T) {
	n := &Node{notes: newNotes()}
	admit := func(name, imageName string, by runner) {
		n.notes.admit(&pod{
			object:     &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}},
			containers: []*container{{spec: corev1.Container{Image: imageName}, runner: by}},
		})
	}
	admit("agent", "example.com/operator:1", simulated{})
	admit("operator", "example.com/operator:1", &image{})
	admit("database", "example.com/database:1", simulated{})

	report := n.Report()
	if !slices.Equal(report.Images, []string{"example.com/database:1", "example.com/operator:1"}) {
		t.Errorf("the simulated images are %v", report.Images)
	}
	if len(report.Warnings) != 1 {
		t.Fatalf("the warnings are %v", report.Warnings)
	}
	if got := report.Warnings[0]; got.Object != "Pod shop/agent" || !strings.Contains(got.Message, "--pull=example.com/operator:1") {
		t.Errorf("the warning is %v", got)
	}
}
