package health

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"dunnage.dev/dunnage/plan"
)

// published is a custom resource's status, with the health that Argo CD's contributors expect of it.
type published struct {
	object   *unstructured.Unstructured
	expected string
}

func publishedStatuses(t *testing.T) (all []published) {
	corpus := os.Getenv("DUNNAGE_CORPUS")
	if corpus == "" {
		t.Skip("DUNNAGE_CORPUS is not set")
	}
	data, err := os.ReadFile(filepath.Join(corpus, "health", "statuses.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(data) {
		object := &unstructured.Unstructured{}
		if err := json.Unmarshal(line, &object.Object); err != nil {
			t.Fatal(err)
		}
		generation, _ := numberOf(object.Object["generation"])
		object.SetGeneration(generation)
		object.SetName(strconv.Itoa(len(all)))
		all = append(all, published{object, textOf(object.Object["expected"])})
	}
	return all
}

func TestPublishedStatuses(t *testing.T) {
	statuses := publishedStatuses(t)
	for _, target := range []struct {
		name     string
		expected []string
		health   plan.Health
		shown    bool
		percent  int
	}{
		{"unhealthy, and not shown as ready", []string{"Degraded", "Progressing"}, plan.Ready, false, 95},
		{"degraded, and shown as failing", []string{"Degraded"}, plan.Failing, true, 70},
		{"healthy, and shown as ready", []string{"Healthy"}, plan.Ready, true, 80},
		{"healthy, and not shown as failing", []string{"Healthy"}, plan.Failing, false, 98},
	} {
		met, total := 0, 0
		for _, p := range statuses {
			if !isOneOf(p.expected, target.expected...) {
				continue
			}
			total++
			verdict := Of(p.object, false)
			if (verdict.Health == target.health) == target.shown {
				met++
			} else {
				t.Logf("  %s %s is %s, and shown as %s: %.80s", p.object.GetKind(), p.object.GetName(), p.expected, verdict.Health, verdict.Message)
			}
		}
		t.Logf("%s: %d of %d", target.name, met, total)
		if total == 0 || met*100 < total*target.percent {
			t.Errorf("%s: %d of %d is less than %d%%", target.name, met, total, target.percent)
		}
	}
}
