package dunnage_test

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
		"unlabelled head": {picks: head, edit: func(s *corev1.Secret) { s.Labels = nil }},
		"deleted head":    {picks: head, losesInventory: true},
		"deleted chunks":  {picks: chunks},
		"garbled chunks":  {picks: chunks, edit: garble("chunk")},
	}
}

func (s *scene) damageRecord(name string) {
	s.Helper()
	fault, secrets := recordFaults()[name], s.kube.Core.CoreV1().Secrets(s.Namespace)
	for _, secret := range s.recordSecrets() {
		if !fault.picks(&secret) {
			continue
		}
		s.check(secrets.Delete(s.Context(), secret.Name, metav1.DeleteOptions{}))
		if fault.edit != nil {
			secret.ResourceVersion, secret.UID = "", ""
			fault.edit(&secret)
			_, err := secrets.Create(s.Context(), &secret, metav1.CreateOptions{})
			s.check(err)
		}
	}
}

func (s *scene) recordSecrets() []corev1.Secret {
	list, err := s.kube.Core.CoreV1().Secrets(s.Namespace).List(s.Context(), metav1.ListOptions{})
	s.check(err)
	return slices.DeleteFunc(list.Items, func(secret corev1.Secret) bool {
		return !strings.HasPrefix(secret.Name, "dunnage.record") || !strings.HasSuffix(secret.Name, "."+s.release.Name)
	})
}

func (s *scene) dial(name, value string) object {
	return s.yaml(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: $NS}, data: {value: %q}}", name, value))[0]
}

// tryAndFail applies objects and one more, whose write fails once the first has been changed.
func (s *scene) tryAndFail(changed object, others ...any) ending {
	s.onRequest(func(r *http.Request) error {
		if isWrite(r) && strings.HasSuffix(r.URL.Path, "/configmaps/unwritable") {
			s.kube.Await(changed, "{.data.value}", "2")
			return fmt.Errorf("%s is not allowed", r.Method)
		}
		return nil
	})
	defer s.onRequest(nil)
	return s.try(append(others, changed, s.dial("unwritable", "1"))...)
}

func TestADamagedRecordIsNamedAndRepaired(t *testing.T) {
	for name, fault := range recordFaults() {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			a, b := s.dial("a", "1"), s.dial("b", "1")
			s.apply(a, b)
			s.damageRecord(name)
			s.sibling("sound").apply(s.dial("c", "1"))

			listed, err := s.client.List(s.Context(), s.Namespace)
			s.check(err)
			sound := listed[len(listed)-1]
			if sound.Release.Name != "sound" || len(sound.Damage) > 0 || fault.listed != (len(listed[0].Damage) > 0) {
				t.Errorf("listed %+v", listed)
			}
			status, err := s.client.Status(s.Context(), s.release)
			s.check(err)
			if len(status.Objects) != 2 || !strings.Contains(fmt.Sprint(status.Damage), s.Namespace+"/dunnage.record") {
				t.Errorf("the status is %+v", status)
			}

			// The very bundle that is installed repairs it, so that a failure can be rolled back.
			s.apply(a, b).finds(plan.Warning, code.DamagedRecord, s.Namespace+"/dunnage.record")
			s.steady(a, b)
			s.tryAndFail(s.dial("a", "2"), b).is(plan.WentBack)
			s.has(a, "{.data.value}", "1")
			s.apply(a)
			s.gone(b)
		})
	}
}

func TestADamagedRecordBlocksNoRemoval(t *testing.T) {
	for name := range recordFaults() {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			a := s.dial("a", "1")
			forget := func() {
				s.run(func(ctx context.Context) (*plan.Result, error) {
					return s.client.Forget(ctx, s.release, dunnage.ForgetOptions{Options: s.options})
				}).is(plan.Done)
			}
			wantNoRecord := func() {
				if left := s.recordSecrets(); len(left) > 0 {
					t.Fatalf("the Secret %s is left", left[0].Name)
				}
			}

			s.apply(a)
			s.damageRecord(name)
			s.delete(false).is(plan.Done).finds(plan.Warning, code.DamagedRecord)
			s.gone(a)
			wantNoRecord()

			s.apply(a)
			s.damageRecord(name)
			forget()
			s.has(a, "{.metadata.labels}", "")
			wantNoRecord()

			b := s.dial("b", "1")
			s.apply(b)
			s.damageRecord(name)
			s.run(func(ctx context.Context) (*plan.Result, error) {
				return s.client.Delete(ctx, s.release, dunnage.DeleteOptions{Options: s.options, Bundle: s.load(b)})
			}).is(plan.Done)
			s.gone(b)
		})
	}
}

func TestOnlyALostInventoryKeepsAnApplyFromPruning(t *testing.T) {
	for name, fault := range recordFaults() {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			a, b := s.dial("a", "1"), s.dial("b", "1")
			s.apply(a, b)
			// A controller copies the release's labels to an object of its own.
			copied := with(s.dial("copied", "1"), "metadata/labels", s.live(a).GetLabels())
			s.kube.Apply(copied)
			s.damageRecord(name)
			repair := s.apply(a)
			s.steady(a)
			if fault.losesInventory {
				repair.finds(plan.Warning, code.ObjectKept)
				s.exists(b)
				s.delete(false).is(plan.Done)
			}
			s.gone(b)
			s.exists(copied)
		})
	}
}

func TestARebuiltInventoryKeepsAReplicaCount(t *testing.T) {
	s := newScene(t)
	s.options.NoWait = true
	web := s.yaml(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: $NS},
  spec: {replicas: 1, selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: example.com/web:1}]}}}}`)[0]
	s.apply(web)
	_, err := s.kube.Core.AppsV1().Deployments(s.Namespace).Patch(s.Context(), "web", types.MergePatchType,
		[]byte(`{"spec":{"replicas":3}}`), metav1.PatchOptions{}, "scale")
	s.check(err)
	s.damageRecord("garbled record")
	s.apply(web)
	s.has(web, "{.spec.replicas}", "3")
}

func TestAFailedRepairRemovesNothingThatWasThere(t *testing.T) {
	for name, want := range map[string]plan.Outcome{
		"garbled record": plan.WentBack, "emptied head": plan.Stopped, "deleted head": plan.Stopped, "deleted chunks": plan.Stopped,
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			a, b := s.dial("a", "1"), s.dial("b", "1")
			s.apply(a, b)
			s.damageRecord(name)
			s.tryAndFail(s.dial("a", "2")).is(want)
			if want == plan.Stopped {
				s.rollback(0).is(plan.Refused)
				s.exists(a, b)
				s.apply(a, b)
			}
			s.steady(a, b)
		})
	}
}

func TestARollbackSkipsARevisionThatCannotBeRead(t *testing.T) {
	s := newScene(t)
	s.apply(s.dial("a", "1"))
	first := s.recordSecrets()
	s.apply(s.dial("a", "2"))
	for _, secret := range s.recordSecrets() {
		if !slices.ContainsFunc(first, func(old corev1.Secret) bool { return old.Name == secret.Name }) {
			s.check(s.kube.Core.CoreV1().Secrets(s.Namespace).Delete(s.Context(), secret.Name, metav1.DeleteOptions{}))
		}
	}
	s.apply(s.dial("a", "3"))
	history, err := s.client.History(s.Context(), s.release)
	s.check(err)
	if history[0].Damage != "" || history[1].Damage == "" || history[2].Damage != "" {
		t.Errorf("the history is %+v", history)
	}
	if refused := s.rollback(2).is(plan.Refused); !strings.Contains(refused.err.Error(), "dunnage.record-chunk.") {
		t.Errorf("got %v", refused.err)
	}
	s.rollback(0).is(plan.Done).finds(plan.Warning, code.DamagedRecord, "revision 2")
	s.has(s.dial("a", ""), "{.data.value}", "1")

	// Its content is stored again under the same names.
	s.apply(s.dial("a", "2"))
	s.apply(s.dial("a", "4"))
	s.rollback(2).is(plan.Done)
}

func TestAChartThatHasLostItsValuesPrunesNothing(t *testing.T) {
	s := newScene(t)
	a, b := s.dial("a", "1"), s.dial("b", "1")
	applyChart := func(parts ...any) ending {
		chart := s.load(parts...)
		chart.Memo = []byte(`{"kept":"values"}`)
		return s.run(func(ctx context.Context) (*plan.Result, error) {
			return s.client.Apply(ctx, s.release, chart, s.options)
		})
	}
	applyChart(a, b).is(plan.Done)

	s.damageRecord("garbled record")
	previous, err := s.client.Previous(s.Context(), s.release)
	s.check(err)
	if len(previous.Bundle.Memo) == 0 || len(previous.Bundle.Objects) != 2 {
		t.Errorf("with the chunks intact, the last bundle is %+v", previous.Bundle)
	}
	applyChart(a, b).is(plan.Done)

	s.damageRecord("deleted chunks")
	applyChart(a).is(plan.Done).finds(plan.Warning, code.ObjectKept)
	applyChart(a).is(plan.Unchanged)
	s.exists(b)
}

func TestAnAdoptedObjectWhoseOriginalIsLostIsNotDeleted(t *testing.T) {
	s := newScene(t)
	theirs := s.dial("theirs", "1")
	s.kube.Apply(theirs)
	s.options.Adopt, s.options.NoRollback = true, true
	s.tryAndFail(s.dial("theirs", "2")).is(plan.Stopped)
	s.damageRecord("deleted chunks")
	s.options.Adopt = false
	s.delete(false).is(plan.Done).finds(plan.Warning, code.ObjectKept)
	s.exists(theirs)
}

func TestASoundRecordIsCheckedInOneRequest(t *testing.T) {
	s := newScene(t)
	a := s.dial("a", "1")
	s.apply(a)
	b := s.load(a)
	s.drain()
	_, err := s.client.Apply(s.Context(), s.release, b, s.options)
	s.check(err)
	if reads := slices.DeleteFunc(s.drain(), func(line string) bool { return !strings.Contains(line, "/secrets") }); len(reads) != 1 {
		t.Errorf("requests for Secrets: %q", reads)
	}
}
