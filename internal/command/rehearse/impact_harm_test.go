package rehearse

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func wantFinding(t *testing.T, result *verdict.Report, severity plan.Severity, c plan.Code, texts ...string) {
	t.Helper()
	if !slices.ContainsFunc(result.AllFindings(), func(f plan.Finding) bool {
		lacks := func(text string) bool { return !strings.Contains(fmt.Sprintf("%+v", f), text) }
		return f.Severity == severity && f.Code == c && !slices.ContainsFunc(texts, lacks)
	}) {
		t.Errorf("want %s[%s] about %q", severity, c, texts)
	}
}

// The new operator has lost its permission to watch Widgets, and is ready all the same. The test does the rest of the harm
// in its place, during the upgrade.
func TestAnUpgradeThatDoesHarm(t *testing.T) {
	t.Parallel()
	s := sandboxtest.Start(t, sandbox.Options{Rehearsal: true, Run: sandboxtest.Runs()})
	f, client := fixture.New("harm.example.com", "harm"), sandboxtest.NewClient(t, s.Config())
	old := f.Operator(fixture.Options{})
	blind := strings.NewReplacer("  - list\n", "", "  - watch\n", "", "PeriodSeconds: 5", "PeriodSeconds: 4").Replace(string(fixture.YAML(old...)))
	made := fixture.Objects(`
{apiVersion: v1, kind: ConfigMap, metadata: {name: peers, namespace: harm}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: journal, namespace: harm}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	var upgrading bool
	var harm sync.Once
	result := rehearseIn(t, s, Options{
		Release: plan.Release{Namespace: f.Namespace, Name: "shop"},
		From:    holding(old...), Bundle: holding(fixture.Objects(blind)...),
		With: holding(f.Widget("forgotten", fixture.V1alpha1, 1), f.Widget("broken", fixture.V1alpha1, 1)),
		OnStep: func(step verdict.Step) {
			upgrading = step.Name == "upgrade" && step.Verdict == ""
			if upgrading {
				client.Await(f.Widget("forgotten", fixture.V1alpha1, 1), "{.status.observedGeneration}", "1")
				client.Await(f.Widget("broken", fixture.V1alpha1, 1), "{.status.observedGeneration}", "1")
				client.Apply(made...)
			}
		},
		OnEvent: func(plan.Event) {
			if !upgrading {
				return
			}
			harm.Do(func() {
				client.Delete(made[0])
				client.Delete(made[1])
				const failed = `{"status":{"conditions":[{"type":"Ready","status":"False","reason":"NoQuorum"}]}}`
				widgets := dynamic.NewForConfigOrDie(s.Config()).Resource(f.Widgets(fixture.V1alpha1)).Namespace(f.Namespace)
				if _, err := widgets.Patch(t.Context(), "broken", types.MergePatchType, []byte(failed), metav1.PatchOptions{}, "status"); err != nil {
					t.Error(err)
				}
			})
		},
	})
	if result.Verdict != verdict.Failed {
		t.Errorf("the verdict is %s", result.Verdict)
	}
	wantFinding(t, result, plan.Error, code.VolumeData, "journal")
	wantFinding(t, result, plan.Warning, code.OperatorDeletes, "1 object", "peers")
	wantFinding(t, result, plan.Error, code.NoLongerReady, "broken", "NoQuorum")
	wantFinding(t, result, plan.Error, code.NoLongerReady, "forgotten", "nothing reconciles it")
}
