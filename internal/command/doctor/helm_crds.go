package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"

	"dunnage.dev/dunnage/bundle"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/helmrecord"
	"dunnage.dev/dunnage/plan"
)

// fieldsNamed is how many of the fields that a CRD lacks are named.
const fieldsNamed = 3

// lag is how a CRD in the cluster is behind a chart's. The zero value means that it is not.
type lag struct {
	cause        string
	lacksVersion bool
}

// chartCRDFindings compares the crds/ of a revision's chart with the cluster. Helm creates those CRDs at the install if they
// are missing, and never changes them.
func (e *examination) chartCRDFindings(ctx context.Context, r helmRevision, chart helmrecord.Chart) ([]Finding, error) {
	f := plan.Finding{Severity: plan.Warning, Code: code.HelmCRDsBehind, Ref: r.Ref()}
	var behind []bundle.Ref
	for _, object := range chart.CRDs {
		shipped, err := crdschema.Parse(object.Unstructured)
		if err != nil {
			continue // No server takes this form any more, so the cluster's CRD cannot be behind it.
		}
		var found lag
		switch {
		case e.crds[catalog.OfCRD(shipped).GroupKind] != nil:
			live, err := e.cluster.CRD(ctx, shipped.Name)
			if err != nil {
				return nil, err
			}
			found = lagOf(live, shipped)
		case chart.Revision > 1: // An install creates every CRD, unless --skip-crds says that they are not wanted.
			found.cause = "the cluster does not have it"
		}
		if found.cause == "" {
			continue
		}
		if found.lacksVersion {
			f.Severity = plan.Error
		}
		behind, f.Details = append(behind, object.Ref()), append(f.Details, shipped.Name+": "+found.cause)
	}
	if len(behind) == 0 {
		return nil, nil
	}
	f.Summary = fmt.Sprintf("the Helm release %s has %s in the crds/ of %s that the cluster is behind, because Helm never upgrades those",
		r.release(), tally.Of(len(behind), "CRD"), chart.Name)
	f.Details, f.Detailed = tally.Lines(f.Details), behind
	finding := withFix(tally.About(f, behind), "Upgrade them from Helm's record")
	finding.evidence = helmCRDs{revision: r, behind: behind}
	return []Finding{finding}, nil
}

// lagOf finds out whether a live CRD is older than a chart's. A CRD has no number to tell that by, and someone may well have
// applied a newer one than the chart's, which must not be taken back.
func lagOf(live, shipped *meta.CRD) lag {
	if live.DeletionTimestamp != nil {
		return lag{}
	}
	newest := newestVersion(shipped)
	byAPIVersion := version.CompareKubeAwareVersionStrings(newest, newestVersion(live))
	byRelease, mark := compareReleaseMarks(shipped, live)
	switch {
	case byRelease < 0 || byAPIVersion < 0:
		return lag{}
	case byAPIVersion > 0:
		return lag{cause: "it lacks the version " + newest, lacksVersion: true}
	}
	lacking := crdschema.FieldsOnlyIn(shipped, live)
	gainsMore := len(lacking) > len(crdschema.FieldsOnlyIn(live, shipped))
	differs := func(c crdschema.Change) bool { return c.Version != "" && c.Effect != crdschema.Cosmetic }
	switch {
	case byRelease == 0 && !gainsMore:
		return lag{}
	case len(lacking) > fieldsNamed:
		return lag{cause: fmt.Sprintf("it drops %s and %d more", strings.Join(lacking[:fieldsNamed], ", "), len(lacking)-fieldsNamed)}
	case len(lacking) > 0:
		return lag{cause: "it drops " + strings.Join(lacking, ", ")}
	case slices.ContainsFunc(crdschema.Compare(live, shipped).Changes, differs):
		return lag{cause: "its schema differs, and its " + mark + " is lower"}
	}
	return lag{}
}

// newestVersion returns the version of a CRD that Kubernetes ranks highest.
func newestVersion(crd *meta.CRD) (newest string) {
	for _, v := range crd.Spec.Versions {
		if newest == "" || version.CompareKubeAwareVersionStrings(v.Name, newest) > 0 {
			newest = v.Name
		}
	}
	return newest
}

// compareReleaseMarks compares two CRDs by a label or an annotation that gives their project's release, such as
// gateway.networking.k8s.io/bundle-version. It returns zero if no such mark tells them apart.
func compareReleaseMarks(a, b *meta.CRD) (order int, mark string) {
	ofA, ofB := meta.Merged(a.Labels, a.Annotations), meta.Merged(b.Labels, b.Annotations)
	for _, key := range slices.Sorted(maps.Keys(ofA)) {
		isGenerator := key == "controller-gen.kubebuilder.io/version"
		x, errA := utilversion.ParseGeneric(ofA[key])
		y, errB := utilversion.ParseGeneric(ofB[key])
		switch {
		case !strings.HasSuffix(key, "version") || isGenerator || errA != nil || errB != nil:
		case x.LessThan(y):
			return -1, key
		case y.LessThan(x):
			return 1, key
		}
	}
	return 0, ""
}

// helmCRDs is the evidence of helm-crds-behind. The CRDs themselves are large, and are read again for a repair.
type helmCRDs struct {
	revision helmRevision
	behind   []bundle.Ref
}

// fixChartCRDs does what `dunnage crds apply` does, with the CRDs that are behind as Helm has recorded them.
func fixChartCRDs(ctx context.Context, f *fixing, finding Finding) ([]Step, plan.Findings, error) {
	evidence, _ := finding.evidence.(helmCRDs)
	_, chart, err := f.readRevision(ctx, evidence.revision)
	if err != nil {
		return nil, nil, err
	}
	crds := slices.DeleteFunc(chart.CRDs, func(crd bundle.Object) bool { return !slices.Contains(evidence.behind, crd.Ref()) })
	summary := fmt.Sprintf("give %s the form that %s has", tally.Of(len(crds), "CRD"), chart.Name)
	return f.changeCRDs(ctx, summary, engine.Goal{Operation: plan.OpCRDs, Bundle: &bundle.Bundle{Objects: crds}})
}
