package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/duration"

	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/helmrecord"
	"dunnage.dev/dunnage/plan"
)

// helmPatience is how long a revision may be pending before its Helm is taken for dead. Helm shows no sign of life, and its
// timeout, five minutes by default, starts again for each hook.
const helmPatience = time.Hour

// helmRevision is the metadata of one of Helm's Secrets or ConfigMaps.
type helmRevision struct {
	catalog.Object
}

func (r helmRevision) release() string { return r.GetNamespace() + "/" + r.GetLabels()["name"] }
func (r helmRevision) status() string  { return r.GetLabels()["status"] }

// checkHelm finds the Helm releases that are stuck in a pending state, and those whose crds/ are ahead of the cluster.
func checkHelm(e *examination) check {
	// Only the revisions that Choose could still pick are kept.
	byRelease := map[string][]helmRevision{}
	see := func(kind catalog.Kind, object *metav1.PartialObjectMetadata) {
		ref := catalog.Object{Object: object, Kind: kind}.Ref()
		if !meta.Is(ref, "", "Secret", "ConfigMap") || !helmrecord.IsRevision(object) || object.DeletionTimestamp != nil {
			return
		}
		kept := &metav1.ObjectMeta{Namespace: object.Namespace, Name: object.Name, Labels: object.Labels}
		revision := helmRevision{catalog.Object{Object: kept, Kind: kind}}
		key := revision.release() + "/" + kind.Kind
		latest, current, _ := helmrecord.Choose(append(byRelease[key], revision))
		byRelease[key] = []helmRevision{current, latest}
	}
	conclude := func(ctx context.Context) []Finding {
		var mu sync.Mutex
		var withSubcharts []string
		findings := examineEach(slices.Sorted(maps.Keys(byRelease)), func(key string) (findings []Finding) {
			latest, current, installed := helmrecord.Choose(byRelease[key])
			if strings.HasPrefix(latest.status(), "pending-") {
				return e.pendingFindings(ctx, latest)
			}
			if !installed || latest.status() == "uninstalling" || e.crdsErr != nil {
				return nil
			}
			object, chart, err := e.readRevision(ctx, current)
			if err == nil && object != nil {
				findings, err = e.chartCRDFindings(ctx, current, chart)
			}
			if err != nil {
				return []Finding{unchecked(current.Ref(), "the crds/ of the Helm release "+current.release(), err)}
			}
			if len(chart.Subcharts) > 0 {
				mu.Lock()
				defer mu.Unlock()
				withSubcharts = append(withSubcharts, current.release()+": "+strings.Join(chart.Subcharts, ", "))
			}
			return findings
		})
		if len(withSubcharts) > 0 {
			findings = append(findings, Finding{Finding: plan.Finding{
				Severity: plan.Unchecked, Code: code.HelmCRDsBehind, Details: tally.Lines(slices.Sorted(slices.Values(withSubcharts))),
				Summary: "could not check the crds/ of subcharts in " + tally.Of(len(withSubcharts), "Helm release") + ": Helm does not record them",
				Hint:    "`dunnage check CHART --live` compares a chart's CRDs, those of its subcharts too, with the cluster's",
			}})
		}
		return findings
	}
	return check{see: see, conclude: conclude}
}

// readRevision returns no object if Helm has deleted the revision since the pass.
func (e *examination) readRevision(ctx context.Context, r helmRevision) (*unstructured.Unstructured, helmrecord.Chart, error) {
	object, err := e.cluster.Get(ctx, r.Kind.Resource(), r.GetNamespace(), r.GetName())
	if object == nil {
		return nil, helmrecord.Chart{}, err
	}
	chart, err := helmrecord.DecodeChart(object)
	return object, chart, err
}

// pendingRevision is the evidence of helm-pending.
type pendingRevision struct {
	kind   catalog.Kind
	object *unstructured.Unstructured
}

func (e *examination) pendingFindings(ctx context.Context, r helmRevision) []Finding {
	object, chart, err := e.readRevision(ctx, r)
	if err != nil {
		return []Finding{unchecked(r.Ref(), "whether the Helm release "+r.release()+" is stuck in "+r.status(), err)}
	}
	if object == nil || object.GetLabels()["status"] != r.status() {
		return nil // Helm has finished meanwhile.
	}
	age := e.now.Sub(cmp.Or(chart.Started, object.GetCreationTimestamp().Time))
	state := fmt.Sprintf("the Helm release %s has been %s for %s", r.release(), r.status(), duration.HumanDuration(max(age, 0)))
	finding := withFix(plan.Finding{
		Severity: plan.Error, Code: code.HelmPending, Ref: r.Ref(),
		Summary: state + ", so its Helm was stopped; Helm refuses every upgrade, since another operation seems to be in progress",
	}, "Mark the revision as failed, so that Helm can upgrade or roll back")
	if age < helmPatience {
		finding.Severity = plan.Warning
		finding.Summary = state + "; Helm may still be at work on it"
		const action = "Only if you know that its Helm has stopped, mark the revision as failed"
		finding.Repairs = []Repair{fixCommand(action, code.HelmPending, r.Ref()).allowing(code.HelmPending, r.Ref())}
	}
	finding.evidence = pendingRevision{kind: r.Kind, object: object}
	return []Finding{finding}
}

// fixPending marks a pending revision as failed, as Helm does itself when it is interrupted and has the time.
func fixPending(ctx context.Context, f *fixing, finding Finding) ([]Step, plan.Findings, error) {
	pending, _ := finding.evidence.(pendingRevision)
	revision := caller{Object: impact.ObjectOf(pending.kind, pending.object), read: pending.object}
	failed, err := helmrecord.MarkFailed(pending.object, "Interrupted, and marked as failed by dunnage doctor")
	if err != nil {
		return nil, nil, err
	}
	g, err := f.passGate(ctx, finding, impact.Target{Object: revision.Object, Action: impact.Overwrite})
	if err != nil {
		return nil, nil, err
	}
	g.precaution = true
	findings := g.findings
	if finding.Severity != plan.Error {
		const doubt = "Helm may still be at work on it, and a second Helm could then change the release at the same time"
		findings = append(findings, f.unlessAllowed(code.HelmPending, finding.Ref, doubt, remedy.Do("Wait for it to finish")))
	}
	mark := Step{
		Summary: "mark the revision as failed",
		Details: []string{"The release's objects stay as they are. Then run helm upgrade again, or helm rollback."},
		needs:   append(f.toBackUp(), permissionOn(pending.kind, revision.Namespace, "update")),
		// This fails if a Helm has written the revision since it was examined.
		run: func(ctx context.Context) error {
			return g.overwrite(ctx, revision, func(live *unstructured.Unstructured) error {
				live.SetLabels(failed.GetLabels())
				live.Object["data"] = failed.Object["data"]
				return nil
			})
		},
	}
	return g.steps(mark), findings, nil
}
