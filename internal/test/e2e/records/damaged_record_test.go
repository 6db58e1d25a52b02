package records_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

// recordFault is one way to damage a record. It changes or deletes the Secrets that it picks.
type recordFault struct {
	picks func(*corev1.Secret) bool
	// edit is nil for a deletion.
	edit func(*corev1.Secret)
	// listed is set if the list of releases shows the fault, and losesInventory if the record itself cannot be read.
	listed, losesInventory bool
}

func recordFaults() map[string]recordFault {
	head := func(s *corev1.Secret) bool { return s.Name == "dunnage.record.app" }
	chunks := func(s *corev1.Secret) bool { return strings.HasPrefix(s.Name, "dunnage.record-chunk.") }
	garble := func(key string) func(*corev1.Secret) { return func(s *corev1.Secret) { s.Data[key] = []byte("{{") } }
	return map[string]recordFault{
		"garbled summary": {picks: head, edit: garble("summary"), listed: true},
		"no format":       {picks: head, edit: func(s *corev1.Secret) { delete(s.Data, "format") }, listed: true},
		"garbled record":  {picks: head, edit: garble("record"), listed: true, losesInventory: true},
		"emptied head": {picks: head, listed: true, losesInventory: true,
			edit: func(s *corev1.Secret) { s.Data, s.Annotations, s.Type = nil, nil, corev1.SecretTypeOpaque }},
		"unlabelled head": {picks: head, listed: true, edit: func(s *corev1.Secret) { s.Labels = nil }},
		"deleted head":    {picks: head, listed: true, losesInventory: true},
		"deleted chunks":  {picks: chunks},
		"garbled chunks":  {picks: chunks, edit: garble("chunk")},
	}
}

func damageRecord(s *e2e.Scene, name string) {
	s.Helper()
	fault, secrets := recordFaults()[name], s.Kube.Core.CoreV1().Secrets(s.Namespace)
	for _, secret := range recordSecrets(s) {
		if !fault.picks(&secret) {
			continue
		}
		s.Check(secrets.Delete(s.Context(), secret.Name, metav1.DeleteOptions{}))
		if fault.edit != nil {
			secret.ResourceVersion, secret.UID = "", ""
			fault.edit(&secret)
			_, err := secrets.Create(s.Context(), &secret, metav1.CreateOptions{})
			s.Check(err)
		}
	}
}

func recordSecrets(s *e2e.Scene) []corev1.Secret {
	list, err := s.Kube.Core.CoreV1().Secrets(s.Namespace).List(s.Context(), metav1.ListOptions{})
	s.Check(err)
	return slices.DeleteFunc(list.Items, func(secret corev1.Secret) bool {
		return !strings.HasPrefix(secret.Name, "dunnage.record") || !strings.HasSuffix(secret.Name, "."+s.Release.Name)
	})
}

func dial(s *e2e.Scene, name, value string) e2e.Object {
	return s.YAML(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: $NS}, data: {value: %q}}", name, value))[0]
}

// tryAndFail applies objects and one more, whose write fails once the first has been changed.
func tryAndFail(s *e2e.Scene, changed e2e.Object, others ...any) e2e.Ending {
	s.OnRequest(func(r *http.Request) error {
		if e2e.IsWrite(r) && strings.HasSuffix(r.URL.Path, "/configmaps/unwritable") {
			s.Kube.Await(changed, "{.data.value}", "2")
			return fmt.Errorf("%s is not allowed", r.Method)
		}
		return nil
	})
	defer s.OnRequest(nil)
	return s.Try(append(others, changed, dial(s, "unwritable", "1"))...)
}

func TestADamagedRecordIsNamedAndRepaired(t *testing.T) {
	for name, fault := range recordFaults() {
		t.Run(name, func(t *testing.T) {
			s := e2e.NewScene(t)
			a, b := dial(s, "a", "1"), dial(s, "b", "1")
			s.Apply(a, b)
			damageRecord(s, name)
			s.Sibling("sound").Apply(dial(s, "c", "1"))

			listed, err := s.Client.List(s.Context(), s.Namespace)
			s.Check(err)
			sound := listed[len(listed)-1]
			if sound.Release.Name != "sound" || len(sound.Damage) > 0 || fault.listed != (len(listed[0].Damage) > 0) {
				t.Errorf("listed %+v", listed)
			}
			status, err := s.Client.Status(s.Context(), s.Release)
			s.Check(err)
			if len(status.Objects) != 2 || !strings.Contains(fmt.Sprint(status.Damage), s.Namespace+"/dunnage.record") {
				t.Errorf("the status is %+v", status)
			}

			// The very bundle that is installed repairs it, so that a failure can be rolled back.
			s.Apply(a, b).Finds(plan.Warning, code.DamagedRecord, s.Namespace+"/dunnage.record")
			s.Steady(a, b)
			tryAndFail(s, dial(s, "a", "2"), b).Is(plan.WentBack)
			s.Has(a, "{.data.value}", "1")
			s.Apply(a)
			s.Gone(b)
		})
	}
}

func TestChunksWithNoObjectsAreNotListedAsARelease(t *testing.T) {
	s := e2e.NewScene(t)
	a := dial(s, "a", "1")
	s.Apply(a)
	damageRecord(s, "deleted head")
	s.Kube.Delete(a)
	if listed, err := s.Client.List(s.Context(), s.Namespace); err != nil || len(listed) > 0 {
		t.Errorf("listed %+v, and %v", listed, err)
	}
}

func TestADamagedRecordBlocksNoRemoval(t *testing.T) {
	for name := range recordFaults() {
		t.Run(name, func(t *testing.T) {
			s := e2e.NewScene(t)
			a := dial(s, "a", "1")
			forget := func() {
				s.Do(func(ctx context.Context) (*plan.Result, error) {
					return s.Client.Forget(ctx, s.Release, dunnage.ForgetOptions{Options: s.Options})
				}).Is(plan.Done)
			}
			wantNoRecord := func() {
				if left := recordSecrets(s); len(left) > 0 {
					t.Fatalf("the Secret %s is left", left[0].Name)
				}
			}

			s.Apply(a)
			damageRecord(s, name)
			s.Delete(false).Is(plan.Done).Finds(plan.Warning, code.DamagedRecord)
			s.Gone(a)
			wantNoRecord()

			s.Apply(a)
			damageRecord(s, name)
			forget()
			s.Has(a, "{.metadata.labels}", "")
			wantNoRecord()

			b := dial(s, "b", "1")
			s.Apply(b)
			damageRecord(s, name)
			s.Do(func(ctx context.Context) (*plan.Result, error) {
				return s.Client.Delete(ctx, s.Release, dunnage.DeleteOptions{Options: s.Options, Bundle: s.Load(b)})
			}).Is(plan.Done)
			s.Gone(b)
		})
	}
}

func TestOnlyALostInventoryKeepsAnApplyFromPruning(t *testing.T) {
	for name, fault := range recordFaults() {
		t.Run(name, func(t *testing.T) {
			s := e2e.NewScene(t)
			a, b := dial(s, "a", "1"), dial(s, "b", "1")
			s.Apply(a, b)
			// A controller copies the release's labels to an object of its own.
			copied := e2e.With(dial(s, "copied", "1"), "metadata/labels", s.Live(a).GetLabels())
			s.Kube.Apply(copied)
			damageRecord(s, name)
			repair := s.Apply(a)
			s.Steady(a)
			if fault.losesInventory {
				repair.Finds(plan.Warning, code.ObjectKept)
				s.Exists(b)
				s.Delete(false).Is(plan.Done)
			}
			s.Gone(b)
			s.Exists(copied)
		})
	}
}

func TestARebuiltInventoryKeepsAReplicaCount(t *testing.T) {
	s := e2e.NewScene(t)
	s.Options.NoWait = true
	web := s.YAML(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: $NS},
  spec: {replicas: 1, selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: example.com/web:1}]}}}}`)[0]
	s.Apply(web)
	_, err := s.Kube.Core.AppsV1().Deployments(s.Namespace).Patch(s.Context(), "web", types.MergePatchType,
		[]byte(`{"spec":{"replicas":3}}`), metav1.PatchOptions{}, "scale")
	s.Check(err)
	damageRecord(s, "garbled record")
	s.Apply(web)
	s.Has(web, "{.spec.replicas}", "3")
}

func TestAFailedRepairRemovesNothingThatWasThere(t *testing.T) {
	for name, want := range map[string]plan.Outcome{
		"garbled record": plan.WentBack, "emptied head": plan.Stopped, "deleted head": plan.Stopped, "deleted chunks": plan.Stopped,
	} {
		t.Run(name, func(t *testing.T) {
			s := e2e.NewScene(t)
			a, b := dial(s, "a", "1"), dial(s, "b", "1")
			s.Apply(a, b)
			damageRecord(s, name)
			tryAndFail(s, dial(s, "a", "2")).Is(want)
			if want == plan.Stopped {
				s.Rollback(0).Is(plan.Refused)
				s.Exists(a, b)
				s.Apply(a, b)
			}
			s.Steady(a, b)
		})
	}
}

func TestARollbackSkipsARevisionThatCannotBeRead(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(dial(s, "a", "1"))
	first := recordSecrets(s)
	s.Apply(dial(s, "a", "2"))
	for _, secret := range recordSecrets(s) {
		if !slices.ContainsFunc(first, func(old corev1.Secret) bool { return old.Name == secret.Name }) {
			s.Check(s.Kube.Core.CoreV1().Secrets(s.Namespace).Delete(s.Context(), secret.Name, metav1.DeleteOptions{}))
		}
	}
	s.Apply(dial(s, "a", "3"))
	history, err := s.Client.History(s.Context(), s.Release)
	s.Check(err)
	if history[0].Damage != "" || history[1].Damage == "" || history[2].Damage != "" {
		t.Errorf("the history is %+v", history)
	}
	if refused := s.Rollback(2).Is(plan.Refused); !strings.Contains(refused.Err.Error(), "dunnage.record-chunk.") {
		t.Errorf("got %v", refused.Err)
	}
	s.Rollback(0).Is(plan.Done).Finds(plan.Warning, code.DamagedRecord, "revision 2")
	s.Has(dial(s, "a", ""), "{.data.value}", "1")

	// Its content is stored again under the same names.
	s.Apply(dial(s, "a", "2"))
	s.Apply(dial(s, "a", "4"))
	s.Rollback(2).Is(plan.Done)
}

func TestAChartThatHasLostItsValuesPrunesNothing(t *testing.T) {
	s := e2e.NewScene(t)
	a, b := dial(s, "a", "1"), dial(s, "b", "1")
	applyChart := func(parts ...any) e2e.Ending {
		chart := s.Load(parts...)
		chart.Memo = []byte(`{"kept":"values"}`)
		return s.Do(func(ctx context.Context) (*plan.Result, error) {
			return s.Client.Apply(ctx, s.Release, chart, s.Options)
		})
	}
	applyChart(a, b).Is(plan.Done)

	damageRecord(s, "garbled record")
	previous, err := s.Client.Previous(s.Context(), s.Release)
	s.Check(err)
	if len(previous.Bundle.Memo) == 0 || len(previous.Bundle.Objects) != 2 {
		t.Errorf("with the chunks intact, the last bundle is %+v", previous.Bundle)
	}
	applyChart(a, b).Is(plan.Done)

	damageRecord(s, "deleted chunks")
	applyChart(a).Is(plan.Done).Finds(plan.Warning, code.ObjectKept)
	applyChart(a).Is(plan.Unchanged)
	s.Exists(b)
}

func TestAnAdoptedObjectWhoseOriginalIsLostIsNotDeleted(t *testing.T) {
	s := e2e.NewScene(t)
	theirs := dial(s, "theirs", "1")
	s.Kube.Apply(theirs)
	s.Options.Adopt, s.Options.NoRollback = true, true
	tryAndFail(s, dial(s, "theirs", "2")).Is(plan.Stopped)
	damageRecord(s, "deleted chunks")
	s.Options.Adopt = false
	s.Delete(false).Is(plan.Done).Finds(plan.Warning, code.ObjectKept)
	s.Exists(theirs)
}

func TestASoundRecordIsCheckedInOneRequest(t *testing.T) {
	s := e2e.NewScene(t)
	a := dial(s, "a", "1")
	s.Apply(a)
	b := s.Load(a)
	s.Drain()
	_, err := s.Client.Apply(s.Context(), s.Release, b, s.Options)
	s.Check(err)
	if reads := slices.DeleteFunc(s.Drain(), func(line string) bool { return !strings.Contains(line, "/secrets") }); len(reads) != 1 {
		t.Errorf("requests for Secrets: %q", reads)
	}
}
