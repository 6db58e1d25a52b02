package dunnage_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func (s *scene) applyCRDs(phase dunnage.Phase, parts ...any) ending {
	s.Helper()
	b := s.load(parts...)
	return s.run(func(ctx context.Context) (*plan.Result, error) {
		return s.client.ApplyCRDs(ctx, s.Namespace, b, dunnage.CRDOptions{Options: s.options, Phase: phase})
	})
}

func (s *scene) forget() ending {
	return s.run(func(ctx context.Context) (*plan.Result, error) {
		return s.client.Forget(ctx, s.release, dunnage.ForgetOptions{Options: s.options})
	})
}

func (s *scene) deleteSource(crds bool, parts ...any) ending {
	s.Helper()
	b := s.load(parts...)
	return s.run(func(ctx context.Context) (*plan.Result, error) {
		return s.client.Delete(ctx, s.release, dunnage.DeleteOptions{Options: s.options, CRDs: crds, Bundle: b})
	})
}

// unmarked checks that no label, annotation or field owner of the objects is Dunnage's.
func (s *scene) unmarked(all ...object) {
	s.Helper()
	for _, o := range all {
		live := s.live(o)
		marks := []any{live.GetLabels(), live.GetAnnotations()}
		for _, owner := range live.GetManagedFields() {
			if owner.Subresource == "" {
				marks = append(marks, owner)
			}
		}
		if text, _ := json.Marshal(marks); strings.Contains(string(text), "dunnage") {
			s.Fatalf("%s %s has a mark of Dunnage's: %s", o.GetKind(), o.GetName(), text)
		}
	}
}

func (s *scene) noRelease() {
	s.Helper()
	if releases, err := s.client.List(s.Context(), s.Namespace); err != nil || len(releases) > 0 {
		s.Fatalf("want no release, got %v, %v", releases, err)
	}
}

// rollOut applies the fixture's operator as another installer does, and waits until only its new Pod runs.
func (s *scene) rollOut(all objects) {
	s.Helper()
	s.kube.Apply(all...)
	s.kube.Await(s.controller(), "{.status.observedGeneration} {.status.replicas} {.status.updatedReplicas} {.status.availableReplicas}",
		fmt.Sprint(s.live(s.controller()).GetGeneration(), " 1 1 1"))
}

func TestBothPhasesCarryAnotherInstallersCRDThroughARealConversion(t *testing.T) {
	s := ownScene(t)
	s.kube.Apply(s.namespace(s.Namespace))
	s.rollOut(s.Operator(fixture.Options{}))
	s.theirs("blue", fixture.V1alpha1, 3)

	next := s.Operator(fixture.Options{Version: 2})
	s.applyCRDs(dunnage.Widen, next).is(plan.Done)
	s.has(s.widgetCRD(), "{.spec.versions[?(@.storage==true)].name}"+storedVersions, `v1alpha1["v1alpha1"]`)
	s.has(s.controller(), image, fixture.Image(1))
	s.applyCRDs(dunnage.Widen, next).is(plan.Unchanged)
	s.rollOut(next[1:])
	s.applyCRDs(dunnage.Narrow, next).is(plan.Done)
	s.has(s.widgetCRD(), "{.spec.versions[?(@.storage==true)].name}", "v1")

	// The last controller cannot convert, so the objects must move while this one still runs.
	last := s.Operator(fixture.Options{Version: 2, OnlyV1: true})
	if e := s.applyCRDs(dunnage.Widen, last).is(plan.Done); len(e.Backups) != 1 {
		t.Errorf("the migration made %d backups, want 1", len(e.Backups))
	}
	s.has(s.widgetCRD(), "{.spec.versions[*].name} {.spec.conversion.strategy} "+storedVersions, `v1 None ["v1"]`)
	s.kube.Apply(last[1:]...)
	if e := s.applyCRDs(dunnage.Narrow, last); e.err != nil {
		t.Fatal(e)
	}
	s.has(s.Widget("blue", fixture.V1, 0), "{.spec.dimensions.size} {.spec.color}", "3 blue")
	s.applyCRDs(dunnage.BothPhases, last).is(plan.Unchanged)
	s.unmarked(s.widgetCRD())
	s.noRelease()
}

// The other installer may narrow the CRD itself, before the second phase.
func TestEveryPhaseScansAndBacksUpBeforeALoss(t *testing.T) {
	for name, properties := range map[string]string{"only narrows": sized, "widens too": sized + ", shape: {type: string}"} {
		for _, phase := range []dunnage.Phase{dunnage.Widen, dunnage.Narrow} {
			t.Run(name+"/"+string(phase), func(t *testing.T) {
				s := newScene(t)
				s.kube.Apply(s.things(coloured), s.thing("red", "colour: red"))
				s.applyCRDs(phase, s.things(properties)).is(plan.Refused).finds(plan.Error, code.FieldInUse, "/red", "spec.colour")
				s.allow(code.FieldInUse, "things."+s.Group)
				if e := s.applyCRDs(phase, s.things(properties)).is(plan.Done); len(e.Backups) != 1 {
					t.Errorf("it made %d backups, want 1", len(e.Backups))
				}
				s.has(s.thing("red", ""), "{.spec.colour}", map[dunnage.Phase]string{dunnage.Widen: "red"}[phase])
				s.unmarked(s.things(""))
			})
		}
	}
}

func TestWideningLeavesAHarmlessNarrowingForLater(t *testing.T) {
	s := newScene(t)
	s.kube.Apply(s.things(coloured), s.thing("theirs", "size: 1"), s.thing("own", "colour: red"))
	// The installer rewrites its own object between the phases.
	next := []any{s.things(sized), s.thing("own", "size: 2")}
	s.applyCRDs(dunnage.Widen, next...).is(plan.Done)
	s.has(s.thing("own", ""), "{.spec.colour}", "red")
	s.applyCRDs(dunnage.Narrow, next...).is(plan.Refused).finds(plan.Error, code.FieldInUse, "/own")
	s.kube.Apply(s.thing("own", "size: 2"))
	s.applyCRDs(dunnage.Narrow, next...).is(plan.Done)
	s.has(s.things(""), specProperties, `{"size":{"type":"integer"}}`)
}

func TestACRDChangeThatIsCutOffAtAnyWriteIsFinishedByTheNext(t *testing.T) {
	for cut := range int32(9) {
		t.Run(fmt.Sprint(cut+1), func(t *testing.T) {
			s := newScene(t)
			s.kube.Apply(s.things(coloured, "v1alpha1"), s.thingAt("v1alpha1", "a", "size: 1"))
			var writes atomic.Int32
			// The lock is let go, so that the next run need not sit out its lease.
			s.onRequest(func(r *http.Request) error {
				if isWrite(r) && r.URL.Query().Get("fieldManager") == "dunnage" && strings.Contains(r.URL.Path, "things."+s.Group) && writes.Add(1) > cut+1 {
					s.interrupt()
					return errors.New("cut off")
				}
				return nil
			})
			s.applyCRDs(dunnage.BothPhases, s.things(sized, "v1")).is(plan.Stopped)
			s.onRequest(nil)
			s.applyCRDs(dunnage.BothPhases, s.things(sized, "v1")).is(plan.Done)
			s.has(s.things(""), storedVersions+specProperties, `["v1"]{"size":{"type":"integer"}}`)
			s.has(s.thing("a", ""), "{.spec.size}", "1")
			s.unmarked(s.things(""))
		})
	}
}

func TestCRDsOfAReleaseAreNotChangedBehindIt(t *testing.T) {
	s := newScene(t)
	s.apply(s.things(sized))
	s.applyCRDs(dunnage.BothPhases, s.things(coloured)).is(plan.Refused).finds(plan.Error, code.CRDConflict, "/app")
	s.applyCRDs(dunnage.BothPhases, s.settings("settings", "1")).is(plan.Refused).finds(plan.Error, code.EmptySource)
	s.applyCRDs("sideways", s.things(coloured)).is(plan.Refused)
}

func TestWhatFluxOrArgoCDAppliesIsLeftToThemUntilTheyStop(t *testing.T) {
	for _, tool := range []struct {
		kind, group, marks, hint string
		suspends                 bool
	}{
		{"Kustomization", "kustomize.toolkit.fluxcd.io", `labels: {kustomize.toolkit.fluxcd.io/name: $NS, kustomize.toolkit.fluxcd.io/namespace: $NS}`, "flux suspend kustomization ", true},
		{"HelmRelease", "helm.toolkit.fluxcd.io", `labels: {helm.toolkit.fluxcd.io/name: $NS, helm.toolkit.fluxcd.io/namespace: $NS}`, "flux suspend helmrelease ", true},
		{"Application", "argoproj.io", `annotations: {argocd.argoproj.io/tracking-id: "argocd_$NS:/ConfigMap:$NS/settings"}`, "--cascade=false", false},
	} {
		t.Run(tool.kind, func(t *testing.T) {
			s := newScene(t)
			s.options.Adopt = true
			settings := s.settings("settings", "1")
			s.kube.Apply(s.one(`{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: $NS, %s}}`, tool.marks))
			refused := func() {
				s.Helper()
				s.try(settings).is(plan.Refused).finds(plan.Error, code.Reconciled, tool.kind, tool.hint)
				s.deleteSource(false, settings).is(plan.Refused).finds(plan.Error, code.Reconciled)
			}
			refused() // It may be at work from another cluster.

			reconciler := s.one(`{apiVersion: %s/v1, kind: %s, metadata: {name: $NS, namespace: $NS}, spec: {suspend: false}}`, tool.group, tool.kind)
			s.kube.Apply(s.one(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]ss.%[2]s},
  spec: {group: %[2]s, scope: Namespaced, names: {kind: %[3]s, plural: %[1]ss}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, strings.ToLower(tool.kind), tool.group, tool.kind), reconciler)
			refused()
			if tool.suspends {
				s.kube.Apply(with(reconciler, "spec/suspend", true))
			} else {
				s.kube.Delete(reconciler)
			}
			s.apply(settings).step(plan.Adopt, "ConfigMap")
			s.steady(settings)
		})
	}
}

func TestForgetLeavesASharedCRDToTheOtherRelease(t *testing.T) {
	s := newScene(t)
	other := s.sibling("other")
	app, thing := s.deployment("app", anyImage), s.thing("a", "size: 1")
	s.apply(s.things(sized), app, thing)
	other.apply(s.things(sized))
	generation := s.live(app).GetGeneration()

	if e := s.forget().is(plan.Done); slices.ContainsFunc(e.writes, func(w string) bool {
		return strings.HasPrefix(w, "DELETE") && !strings.Contains(w, "/dunnage.") && !strings.HasSuffix(w, "/secrets")
	}) {
		t.Errorf("it deleted more than its record: %v", e.writes)
	}
	s.unmarked(app, thing)
	s.has(app, "{.metadata.generation}", fmt.Sprint(generation))
	other.steady(s.things(sized))
	other.apply(s.things(`size: {type: integer, maximum: 5}`)) // Only a sole claimant may narrow it.

	other.forget().is(plan.Done)
	s.unmarked(s.things(""))
	s.noRelease()
	if e := s.forget(); !errors.Is(e.err, dunnage.ErrNotFound) {
		t.Errorf("forgetting it again: %s", e)
	}
}

func TestAForgetThatIsCutOffIsFinishedByTheNext(t *testing.T) {
	s := newScene(t)
	all := objects{s.things(sized), s.settings("a", "1"), s.settings("b", "1")}
	s.apply(all)
	s.onRequest(func(r *http.Request) error {
		if isWrite(r) && strings.HasSuffix(r.URL.Path, "/configmaps/b") {
			s.interrupt()
			return errors.New("cut off")
		}
		return nil
	})
	if e := s.forget(); e.err == nil {
		t.Fatal(e)
	}
	s.onRequest(nil)
	s.forget().is(plan.Done)
	s.unmarked(all...)
	s.noRelease()
}

func TestDeletingASourceLetsTheControllerCleanUp(t *testing.T) {
	s := newScene(t)
	operator := s.Operator(fixture.Options{Webhooks: true})
	s.rollOut(operator)
	own := s.theirs("own", fixture.V1alpha1, 1)
	s.theirs("theirs", fixture.V1alpha1, 2)

	s.deleteSource(true, operator, own).is(plan.Refused).finds(plan.Error, code.ForeignInstances, "/theirs")
	s.options.Instances = dunnage.DeleteInstances
	if e := s.deleteSource(true, operator, own).is(plan.Done); len(e.Backups) != 1 {
		t.Errorf("it made %d backups, want 1", len(e.Backups))
	}
	s.cleanedUp("own", true)
	s.cleanedUp("theirs", true)
	s.gone(operator...)
	s.noRelease()
	if e := s.deleteSource(true, operator, own); !errors.Is(e.err, dunnage.ErrNotFound) {
		t.Errorf("deleting it again: %s", e)
	}
}

func TestDeletingASourceKeepsTheGuards(t *testing.T) {
	s := newScene(t)
	volume := s.one(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: $NS}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	unrecorded := objects{s.namespace(s.Namespace), s.things(sized), s.thing("a", "size: 1"), s.settings("settings", "1"), volume}
	s.kube.Apply(unrecorded...)
	owned := s.settings("owned", "1")
	s.sibling("other").apply(owned)

	s.deleteSource(false, unrecorded, owned).is(plan.Refused).finds(plan.Error, code.NotOurs, "/other")
	s.deleteSource(false, unrecorded).is(plan.Done).finds(plan.Warning, code.VolumeData).finds(plan.Warning, code.NamespaceKept)
	s.gone(s.thing("a", ""), s.settings("settings", ""))
	s.exists(s.namespace(s.Namespace), s.things(""), volume, owned)
}

func TestDeletingASourceSparesAReleaseOfTheSameName(t *testing.T) {
	s := newScene(t)
	s.apply(s.things(sized))
	s.kube.Apply(s.settings("settings", "1"))
	s.deleteSource(true, s.things(sized), s.settings("settings", "1")).is(plan.Done)
	s.exists(s.things(""))

	s.options.BackupDir = t.TempDir()
	s.deleteSource(false, s.namespace(s.Namespace)).is(plan.Done).finds(plan.Warning, code.NamespaceKept)
	s.steady(s.things(sized))
}

func TestDeletingASourceTakesWhatADeletedReleaseLeft(t *testing.T) {
	s := newScene(t)
	kept := annotated(s.settings("kept", "1"), "helm.sh/resource-policy", "keep")
	s.apply(kept)
	s.delete(false).is(plan.Done)
	s.edit("kept", `{"metadata":{"annotations":null}}`)
	s.deleteSource(false, kept).is(plan.Done)
	s.gone(kept)
}

// This is where kubectl delete leaves an operator: the controller has gone, and the namespace waits for an instance.
func TestDeletingASourceEndsAnUndeployThatHangs(t *testing.T) {
	s := ownScene(t)
	operator, namespace := s.Operator(fixture.Options{Version: 2}), s.namespace(s.Namespace)
	s.kube.Apply(namespace)
	s.rollOut(operator)
	s.theirs("stuck", fixture.V1, 1)
	s.scale(fixture.Name, 0)
	sandboxtest.Eventually(t, func() error {
		pods, err := s.kube.Core.CoreV1().Pods(s.Namespace).List(s.Context(), metav1.ListOptions{LabelSelector: "app=" + fixture.Name})
		if err == nil && len(pods.Items) > 0 {
			return errors.New("the controller still has a Pod")
		}
		return err
	})
	s.check(s.kube.Core.CoreV1().Namespaces().Delete(s.Context(), s.Namespace, metav1.DeleteOptions{}))
	s.kube.AwaitGone(s.controller())

	s.options.Instances = dunnage.OrphanInstances
	s.deleteSource(true, namespace, operator).is(plan.Done)
	s.gone(namespace, s.widgetCRD())
}

func TestChangingCRDsLeavesTheCAToTheirInstaller(t *testing.T) {
	drawn := func(s *scene) string {
		certificate, _, err := cert.GenerateSelfSignedCertKey("converter", nil, nil)
		s.check(err)
		return base64.StdEncoding.EncodeToString(certificate)
	}
	for name, c := range map[string]struct {
		file        string
		has, renews bool
	}{
		"a template draws one at each render": {file: "chart/templates/crd.yaml", has: true},
		"the source has none":                 {file: "crd.yaml"},
		"the source has a new one":            {file: "crd.yaml", has: true, renews: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			converted := func(properties, ca string) object {
				return with(s.things(properties), "spec/conversion", map[string]any{"strategy": "Webhook", "webhook": map[string]any{"conversionReviewVersions": []string{"v1"},
					"clientConfig": map[string]any{"service": map[string]string{"namespace": s.Namespace, "name": "converter"}, "caBundle": ca}}})
			}
			want, next := drawn(s), ""
			s.helmInstall(converted(sized, want))
			if c.has {
				next = drawn(s)
			}
			if c.renews {
				want = next
			}
			b := s.load(converted(coloured, next))
			b.Objects[0].Origin.File, b.Memo = c.file, []byte(`{"chart/app": {"release": "app"}}`)
			s.run(func(ctx context.Context) (*plan.Result, error) {
				return s.client.ApplyCRDs(ctx, s.Namespace, b, dunnage.CRDOptions{Options: s.options})
			}).is(plan.Done)
			s.has(s.things(""), "{.spec.conversion.webhook.clientConfig.caBundle}", want)
		})
	}
}

func TestForgetIgnoresTheClaimOfAReleaseThatHasGone(t *testing.T) {
	s := newScene(t)
	s.sibling("other").apply(s.things(sized))
	s.check(s.kube.Core.CoreV1().Secrets(s.Namespace).DeleteCollection(s.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	s.apply(s.things(sized))
	s.forget().is(plan.Done)
	s.unmarked(s.things(""))
}
