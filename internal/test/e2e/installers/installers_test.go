package installers_test

import (
	"context"
	"encoding/base64"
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
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func deleteSource(s *e2e.Scene, crds bool, parts ...any) e2e.Ending {
	s.Helper()
	b := s.Load(parts...)
	return s.Do(func(ctx context.Context) (*plan.Result, error) {
		return s.Client.Delete(ctx, s.Release, dunnage.DeleteOptions{Options: s.Options, CRDs: crds, Bundle: b})
	})
}

func noRelease(s *e2e.Scene) {
	s.Helper()
	if releases, err := s.Client.List(s.Context(), s.Namespace); err != nil || len(releases) > 0 {
		s.Fatalf("want no release, got %v, %v", releases, err)
	}
}

// rollOut applies the fixture's operator as another installer does, and waits until only its new Pod runs.
func rollOut(s *e2e.Scene, all e2e.Objects) {
	s.Helper()
	s.Kube.Apply(all...)
	s.Kube.Await(s.Controller(), "{.status.observedGeneration} {.status.replicas} {.status.updatedReplicas} {.status.availableReplicas}",
		fmt.Sprint(s.Live(s.Controller()).GetGeneration(), " 1 1 1"))
}

func TestBothPhasesCarryAnotherInstallersCRDThroughARealConversion(t *testing.T) {
	s := e2e.NewIsolatedScene(t)
	s.Kube.Apply(s.NamespaceNamed(s.Namespace))
	rollOut(s, s.Operator(fixture.Options{}))
	s.Theirs("blue", fixture.V1alpha1, 3)

	next := s.Operator(fixture.Options{Version: 2})
	s.ApplyCRDs(dunnage.Widen, next).Is(plan.Done)
	s.Has(s.WidgetCRD(), "{.spec.versions[?(@.storage==true)].name}"+e2e.StoredVersions, `v1alpha1["v1alpha1"]`)
	s.Has(s.Controller(), e2e.Image, fixture.Image(1))
	s.ApplyCRDs(dunnage.Widen, next).Is(plan.Unchanged)
	rollOut(s, next[1:])
	s.ApplyCRDs(dunnage.Narrow, next).Is(plan.Done)
	s.Has(s.WidgetCRD(), "{.spec.versions[?(@.storage==true)].name}", "v1")

	// The last controller cannot convert, so the objects must move while this one still runs.
	last := s.Operator(fixture.Options{Version: 2, OnlyV1: true})
	if e := s.ApplyCRDs(dunnage.Widen, last).Is(plan.Done); len(e.Backups) != 1 {
		t.Errorf("the migration made %d backups, want 1", len(e.Backups))
	}
	s.Has(s.WidgetCRD(), "{.spec.versions[*].name} {.spec.conversion.strategy} "+e2e.StoredVersions, `v1 None ["v1"]`)
	s.Kube.Apply(last[1:]...)
	if e := s.ApplyCRDs(dunnage.Narrow, last); e.Err != nil {
		t.Fatal(e)
	}
	s.Has(s.Widget("blue", fixture.V1, 0), "{.spec.dimensions.size} {.spec.color}", "3 blue")
	s.ApplyCRDs(dunnage.BothPhases, last).Is(plan.Unchanged)
	s.Unmarked(s.WidgetCRD())
	noRelease(s)
}

// The other installer may narrow the CRD itself, before the second phase.
func TestEveryPhaseScansAndBacksUpBeforeALoss(t *testing.T) {
	for name, properties := range map[string]string{"only narrows": e2e.Sized, "widens too": e2e.Sized + ", shape: {type: string}"} {
		for _, phase := range []dunnage.Phase{dunnage.Widen, dunnage.Narrow} {
			t.Run(name+"/"+string(phase), func(t *testing.T) {
				s := e2e.NewScene(t)
				s.Kube.Apply(s.Things(e2e.Coloured), s.Thing("red", "colour: red"))
				s.ApplyCRDs(phase, s.Things(properties)).Is(plan.Refused).Finds(plan.Error, code.FieldInUse, "/red", "spec.colour")
				s.Allow(code.FieldInUse, "things."+s.Group)
				if e := s.ApplyCRDs(phase, s.Things(properties)).Is(plan.Done); len(e.Backups) != 1 {
					t.Errorf("it made %d backups, want 1", len(e.Backups))
				}
				s.Has(s.Thing("red", ""), "{.spec.colour}", map[dunnage.Phase]string{dunnage.Widen: "red"}[phase])
				s.Unmarked(s.Things(""))
			})
		}
	}
}

func TestWideningLeavesAHarmlessNarrowingForLater(t *testing.T) {
	s := e2e.NewScene(t)
	s.Kube.Apply(s.Things(e2e.Coloured), s.Thing("theirs", "size: 1"), s.Thing("own", "colour: red"))
	// The installer rewrites its own object between the phases.
	next := []any{s.Things(e2e.Sized), s.Thing("own", "size: 2")}
	s.ApplyCRDs(dunnage.Widen, next...).Is(plan.Done)
	s.Has(s.Thing("own", ""), "{.spec.colour}", "red")
	s.ApplyCRDs(dunnage.Narrow, next...).Is(plan.Refused).Finds(plan.Error, code.FieldInUse, "/own")
	s.Kube.Apply(s.Thing("own", "size: 2"))
	s.ApplyCRDs(dunnage.Narrow, next...).Is(plan.Done)
	s.Has(s.Things(""), e2e.SpecProperties, `{"size":{"type":"integer"}}`)
}

func TestACRDChangeThatIsCutOffAtAnyWriteIsFinishedByTheNext(t *testing.T) {
	for cut := range int32(9) {
		t.Run(fmt.Sprint(cut+1), func(t *testing.T) {
			s := e2e.NewScene(t)
			s.Kube.Apply(s.Things(e2e.Coloured, "v1alpha1"), s.ThingAt("v1alpha1", "a", "size: 1"))
			var writes atomic.Int32
			// The lock is let go, so that the next run need not sit out its lease.
			s.OnRequest(func(r *http.Request) error {
				if e2e.IsWrite(r) && r.URL.Query().Get("fieldManager") == "dunnage" && strings.Contains(r.URL.Path, "things."+s.Group) && writes.Add(1) > cut+1 {
					s.Interrupt()
					return errors.New("cut off")
				}
				return nil
			})
			s.ApplyCRDs(dunnage.BothPhases, s.Things(e2e.Sized, "v1")).Is(plan.Stopped)
			s.OnRequest(nil)
			s.ApplyCRDs(dunnage.BothPhases, s.Things(e2e.Sized, "v1")).Is(plan.Done)
			s.Has(s.Things(""), e2e.StoredVersions+e2e.SpecProperties, `["v1"]{"size":{"type":"integer"}}`)
			s.Has(s.Thing("a", ""), "{.spec.size}", "1")
			s.Unmarked(s.Things(""))
		})
	}
}

func TestCRDsOfAReleaseAreNotChangedBehindIt(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Things(e2e.Sized))
	s.ApplyCRDs(dunnage.BothPhases, s.Things(e2e.Coloured)).Is(plan.Refused).Finds(plan.Error, code.CRDConflict, "/app")
	s.ApplyCRDs(dunnage.BothPhases, s.Settings("settings", "1")).Is(plan.Refused).Finds(plan.Error, code.EmptySource)
	s.ApplyCRDs("sideways", s.Things(e2e.Coloured)).Is(plan.Refused)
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
			s := e2e.NewScene(t)
			s.Options.Adopt = true
			settings := s.Settings("settings", "1")
			s.Kube.Apply(s.One(`{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: $NS, %s}}`, tool.marks))
			refused := func() {
				s.Helper()
				s.Try(settings).Is(plan.Refused).Finds(plan.Error, code.Reconciled, tool.kind, tool.hint)
				deleteSource(s, false, settings).Is(plan.Refused).Finds(plan.Error, code.Reconciled)
			}
			refused() // It may be at work from another cluster.

			reconciler := s.One(`{apiVersion: %s/v1, kind: %s, metadata: {name: $NS, namespace: $NS}, spec: {suspend: false}}`, tool.group, tool.kind)
			s.Kube.Apply(s.One(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]ss.%[2]s},
  spec: {group: %[2]s, scope: Namespaced, names: {kind: %[3]s, plural: %[1]ss}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, strings.ToLower(tool.kind), tool.group, tool.kind), reconciler)
			refused()
			if tool.suspends {
				s.Kube.Apply(e2e.With(reconciler, "spec/suspend", true))
			} else {
				s.Kube.Delete(reconciler)
			}
			s.Apply(settings).Step(plan.Adopt, "ConfigMap")
			s.Steady(settings)
		})
	}
}

func TestForgetLeavesASharedCRDToTheOtherRelease(t *testing.T) {
	s := e2e.NewScene(t)
	other := s.Sibling("other")
	app, thing := s.Deployment("app", e2e.AnyImage), s.Thing("a", "size: 1")
	s.Apply(s.Things(e2e.Sized), app, thing)
	other.Apply(s.Things(e2e.Sized))
	generation := s.Live(app).GetGeneration()

	if e := s.Forget().Is(plan.Done); slices.ContainsFunc(e.Writes, func(w string) bool {
		return strings.HasPrefix(w, "DELETE") && !strings.Contains(w, "/dunnage.") && !strings.HasSuffix(w, "/secrets")
	}) {
		t.Errorf("it deleted more than its record: %v", e.Writes)
	}
	s.Unmarked(app, thing)
	s.Has(app, "{.metadata.generation}", fmt.Sprint(generation))
	other.Steady(s.Things(e2e.Sized))
	other.Apply(s.Things(`size: {type: integer, maximum: 5}`)) // Only a sole claimant may narrow it.

	other.Forget().Is(plan.Done)
	s.Unmarked(s.Things(""))
	noRelease(s)
	if e := s.Forget(); !errors.Is(e.Err, dunnage.ErrNotFound) {
		t.Errorf("forgetting it again: %s", e)
	}
}

func TestAForgetThatIsCutOffIsFinishedByTheNext(t *testing.T) {
	s := e2e.NewScene(t)
	all := e2e.Objects{s.Things(e2e.Sized), s.Settings("a", "1"), s.Settings("b", "1")}
	s.Apply(all)
	s.OnRequest(func(r *http.Request) error {
		if e2e.IsWrite(r) && strings.HasSuffix(r.URL.Path, "/configmaps/b") {
			s.Interrupt()
			return errors.New("cut off")
		}
		return nil
	})
	if e := s.Forget(); e.Err == nil {
		t.Fatal(e)
	}
	s.OnRequest(nil)
	s.Forget().Is(plan.Done)
	s.Unmarked(all...)
	noRelease(s)
}

func TestDeletingASourceLetsTheControllerCleanUp(t *testing.T) {
	s := e2e.NewScene(t)
	operator := s.Operator(fixture.Options{Webhooks: true})
	rollOut(s, operator)
	own := s.Theirs("own", fixture.V1alpha1, 1)
	s.Theirs("theirs", fixture.V1alpha1, 2)

	deleteSource(s, true, operator, own).Is(plan.Refused).Finds(plan.Error, code.ForeignInstances, "/theirs")
	s.Options.Instances = dunnage.DeleteInstances
	if e := deleteSource(s, true, operator, own).Is(plan.Done); len(e.Backups) != 1 {
		t.Errorf("it made %d backups, want 1", len(e.Backups))
	}
	s.WantCleanedUp("own", true)
	s.WantCleanedUp("theirs", true)
	s.Gone(operator...)
	noRelease(s)
	if e := deleteSource(s, true, operator, own); !errors.Is(e.Err, dunnage.ErrNotFound) {
		t.Errorf("deleting it again: %s", e)
	}
}

func TestDeletingASourceKeepsTheGuards(t *testing.T) {
	s := e2e.NewScene(t)
	volume := s.One(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: $NS}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	unrecorded := e2e.Objects{s.NamespaceNamed(s.Namespace), s.Things(e2e.Sized), s.Thing("a", "size: 1"), s.Settings("settings", "1"), volume}
	s.Kube.Apply(unrecorded...)
	owned := s.Settings("owned", "1")
	s.Sibling("other").Apply(owned)

	deleteSource(s, false, unrecorded, owned).Is(plan.Refused).Finds(plan.Error, code.NotOurs, "/other")
	deleteSource(s, false, unrecorded).Is(plan.Done).Finds(plan.Warning, code.VolumeData).Finds(plan.Warning, code.NamespaceKept)
	s.Gone(s.Thing("a", ""), s.Settings("settings", ""))
	s.Exists(s.NamespaceNamed(s.Namespace), s.Things(""), volume, owned)
}

func TestDeletingASourceSparesAReleaseOfTheSameName(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Things(e2e.Sized))
	s.Kube.Apply(s.Settings("settings", "1"))
	deleteSource(s, true, s.Things(e2e.Sized), s.Settings("settings", "1")).Is(plan.Done)
	s.Exists(s.Things(""))

	s.Options.BackupDir = t.TempDir()
	deleteSource(s, false, s.NamespaceNamed(s.Namespace)).Is(plan.Done).Finds(plan.Warning, code.NamespaceKept)
	s.Steady(s.Things(e2e.Sized))
}

func TestDeletingASourceTakesWhatADeletedReleaseLeft(t *testing.T) {
	s := e2e.NewScene(t)
	kept := e2e.Annotated(s.Settings("kept", "1"), "helm.sh/resource-policy", "keep")
	s.Apply(kept)
	s.Delete(false).Is(plan.Done)
	s.Edit("kept", `{"metadata":{"annotations":null}}`)
	deleteSource(s, false, kept).Is(plan.Done)
	s.Gone(kept)
}

// This is where kubectl delete leaves an operator: the controller has gone, and the namespace waits for an instance.
func TestDeletingASourceEndsAnUndeployThatHangs(t *testing.T) {
	s := e2e.NewIsolatedScene(t)
	operator, namespace := s.Operator(fixture.Options{Version: 2}), s.NamespaceNamed(s.Namespace)
	s.Kube.Apply(namespace)
	rollOut(s, operator)
	s.Theirs("stuck", fixture.V1, 1)
	s.Scale(fixture.Name, 0)
	sandboxtest.Eventually(t, func() error {
		pods, err := s.Kube.Core.CoreV1().Pods(s.Namespace).List(s.Context(), metav1.ListOptions{LabelSelector: "app=" + fixture.Name})
		if err == nil && len(pods.Items) > 0 {
			return errors.New("the controller still has a Pod")
		}
		return err
	})
	s.Check(s.Kube.Core.CoreV1().Namespaces().Delete(s.Context(), s.Namespace, metav1.DeleteOptions{}))
	s.Kube.AwaitGone(s.Controller())

	s.Options.Instances = dunnage.OrphanInstances
	deleteSource(s, true, namespace, operator).Is(plan.Done)
	s.Gone(namespace, s.WidgetCRD())
}

func TestChangingCRDsLeavesTheCAToTheirInstaller(t *testing.T) {
	drawn := func(s *e2e.Scene) string {
		certificate, _, err := cert.GenerateSelfSignedCertKey("converter", nil, nil)
		s.Check(err)
		return base64.StdEncoding.EncodeToString(certificate)
	}
	for name, c := range map[string]struct {
		file        string
		folder      bundle.ChartFolder
		has, renews bool
	}{
		"a template draws one at each render": {file: "chart/templates/crd.yaml", folder: bundle.ChartTemplates, has: true},
		"crds/ has a new one, and the chart is below a folder named templates": {
			file: "templates/chart/crds/crd.yaml", folder: bundle.ChartCRDs, has: true, renews: true,
		},
		"the source has none":      {file: "crd.yaml"},
		"the source has a new one": {file: "crd.yaml", has: true, renews: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := e2e.NewScene(t)
			converted := func(properties, ca string) e2e.Object {
				return e2e.With(s.Things(properties), "spec/conversion", map[string]any{"strategy": "Webhook", "webhook": map[string]any{"conversionReviewVersions": []string{"v1"},
					"clientConfig": map[string]any{"service": map[string]string{"namespace": s.Namespace, "name": "converter"}, "caBundle": ca}}})
			}
			want, next := drawn(s), ""
			s.HelmInstall(converted(e2e.Sized, want))
			if c.has {
				next = drawn(s)
			}
			if c.renews {
				want = next
			}
			b := s.Load(converted(e2e.Coloured, next))
			b.Objects[0].Origin.File, b.Objects[0].ChartFolder = c.file, c.folder
			b.Memo = []byte(`{"chart/app": {"release": "app"}}`)
			s.Do(func(ctx context.Context) (*plan.Result, error) {
				return s.Client.ApplyCRDs(ctx, s.Namespace, b, dunnage.CRDOptions{Options: s.Options})
			}).Is(plan.Done)
			s.Has(s.Things(""), "{.spec.conversion.webhook.clientConfig.caBundle}", want)
		})
	}
}

func TestForgetIgnoresTheClaimOfAReleaseThatHasGone(t *testing.T) {
	s := e2e.NewScene(t)
	s.Sibling("other").Apply(s.Things(e2e.Sized))
	s.Check(s.Kube.Core.CoreV1().Secrets(s.Namespace).DeleteCollection(s.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	s.Apply(s.Things(e2e.Sized))
	s.Forget().Is(plan.Done)
	s.Unmarked(s.Things(""))
}
