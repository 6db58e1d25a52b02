package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// addonLabel marks what a cloud provider installs. Its controllers run in the control plane, where no workload shows them.
const addonLabel = "addonmanager.kubernetes.io/mode"

// checkControllers finds the CRDs whose controller is scaled to zero or has gone. Kubernetes does not record which program
// controls a kind, so that is inferred from RBAC, and any doubt counts for the controller.
func checkControllers(e *examination) check {
	finalized := sets.New[schema.GroupKind]()
	see := func(kind catalog.Kind, object *metav1.PartialObjectMetadata) {
		if len(object.Finalizers) > 0 && len(meta.ControllerFinalizers(object)) > 0 {
			finalized.Insert(kind.GroupKind)
		}
	}
	// A kind with neither a status nor finalizers is only data, which other programs read.
	needsController := func(crd *meta.CRD) bool {
		hasStatus := slices.ContainsFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
			return v.Served && meta.HasStatus(&v)
		})
		return hasStatus || finalized.Has(catalog.OfCRD(crd).GroupKind)
	}
	conclude := func(ctx context.Context) (findings []Finding) {
		byGroup := map[string][]*meta.CRD{}
		for _, crd := range e.sortedCRDs() {
			if meta.Established(crd) && crd.DeletionTimestamp == nil && crd.Labels[addonLabel] == "" {
				byGroup[crd.Spec.Group] = append(byGroup[crd.Spec.Group], crd)
			}
		}
		maps.DeleteFunc(byGroup, func(_ string, crds []*meta.CRD) bool { return !slices.ContainsFunc(crds, needsController) })
		if len(byGroup) == 0 {
			return nil
		}
		index, err := e.tracer.Workloads(ctx)
		if err != nil {
			return []Finding{unchecked(bundle.Ref{}, "whether the CRDs have controllers", err)}
		}
		runsOutside := index.OutsideControllers()
		for _, crds := range byGroup {
			if slices.ContainsFunc(crds, func(crd *meta.CRD) bool { return runsOutside(meta.ResourceOf(crd)) }) {
				continue
			}
			findings = append(findings, e.stoppedFindings(index, crds)...)
			isControlled := slices.ContainsFunc(crds, func(crd *meta.CRD) bool { return mayHaveController(index, meta.ResourceOf(crd)) })
			if !isControlled && !e.isUnusedFeature(index, crds) {
				findings = append(findings, e.uncontrolledFinding(crds))
			}
		}
		return findings
	}
	return check{see: see, conclude: conclude}
}

// mayHaveController reports whether anything could be the controller of a resource. A workload with cluster-admin could, unless
// it is a known tool that applies or backs up objects of every kind.
func mayHaveController(index *topology.Index, resource schema.GroupResource) bool {
	watches := func(w *topology.Workload) bool { return w.Watches(resource) }
	isSpecialised := func(w *topology.Workload) bool {
		isGeneral := func(tool string) bool { return strings.Contains(w.Ref.Name, tool) }
		return !slices.ContainsFunc([]string{"argocd", "kustomize-controller", "helm-controller", "velero"}, isGeneral)
	}
	return slices.ContainsFunc(index.Workloads, watches) ||
		slices.ContainsFunc(index.Writers(resource, topology.AnyNamespace), isSpecialised)
}

// isUnusedFeature reports whether a group has no objects and lies below one that a workload uses. A chart ships the CRDs of
// a feature that is switched off, as Traefik's does those of hub.traefik.io.
func (e *examination) isUnusedFeature(index *topology.Index, crds []*meta.CRD) bool {
	_, objects := e.aboutCRDs(crds)
	isParent := func(group string) bool { return strings.HasSuffix(crds[0].Spec.Group, "."+group) }
	usesParent := func(w *topology.Workload) bool { return slices.ContainsFunc(w.CustomGroups(), isParent) }
	return objects == 0 && slices.ContainsFunc(index.Workloads, usesParent)
}

// stoppedFindings gives a finding for each controller that is scaled to zero, and whose kinds have objects.
func (e *examination) stoppedFindings(index *topology.Index, crds []*meta.CRD) (findings []Finding) {
	byController := map[bundle.Ref][]*meta.CRD{}
	for _, crd := range crds {
		resource := meta.ResourceOf(crd)
		if e.counts[catalog.OfCRD(crd).GroupKind] == 0 {
			continue
		}
		controllers := slices.DeleteFunc(slices.Clone(index.Workloads), func(w *topology.Workload) bool { return !w.Reconciles(resource) })
		if len(controllers) == 0 {
			controllers = slices.DeleteFunc(slices.Clone(index.Workloads), func(w *topology.Workload) bool { return !w.Watches(resource) })
		}
		if topology.AllScaledToZero(controllers) {
			byController[controllers[0].Ref] = append(byController[controllers[0].Ref], crd)
		}
	}
	for controller, controlled := range byController {
		f, objects := e.aboutCRDs(controlled)
		f.Summary = fmt.Sprintf("its controller, %s, is scaled to zero, so nothing acts on %s", controller, tally.Of(objects, "custom resource"))
		finding := withFix(f, "Start it again")
		finding.evidence = controller
		findings = append(findings, finding)
	}
	return findings
}

// aboutCRDs returns the finding no-controller on the first of some CRDs, and the number of their objects.
func (e *examination) aboutCRDs(crds []*meta.CRD) (_ plan.Finding, objects int) {
	f := plan.Finding{Severity: plan.Warning, Code: code.NoController, Ref: meta.CRDRef(crds[0].Name)}
	for _, crd := range crds {
		count := e.counts[catalog.OfCRD(crd).GroupKind]
		objects += count
		if len(crds) > 1 {
			f.Details = append(f.Details, crd.Name+": "+tally.Of(count, "object"))
		}
	}
	f.Details = tally.Lines(f.Details)
	return f, objects
}

// uncontrolledFinding is about all CRDs of one API group. Their removal is offered only if none of them has an object.
func (e *examination) uncontrolledFinding(crds []*meta.CRD) Finding {
	f, objects := e.aboutCRDs(crds)
	f.Summary = "no workload in the cluster may watch the API group " + crds[0].Spec.Group + ", so it seems to have no controller"
	f.Hint = "Install its controller, unless that runs outside the cluster"
	mayBeNeeded := slices.ContainsFunc(crds, func(crd *meta.CRD) bool {
		_, isHelms := meta.HelmReleaseOf(crd)
		_, isReconciled := meta.ReconcilerOf(crd)
		return isHelms || isReconciled || len(meta.Claims(crd)) > 0 || e.unlisted[catalog.OfCRD(crd).GroupKind] != nil
	})
	if objects > 0 {
		f.Summary += ", and nothing acts on " + tally.Of(objects, "custom resource")
	}
	if objects > 0 || mayBeNeeded {
		return Finding{Finding: f}
	}
	finding := withFix(f, "If it has been uninstalled for good, remove the group's CRDs, which have no objects")
	finding.evidence = crds
	return finding
}

// fixController starts a controller that is scaled to zero, or removes the CRDs that one has left behind.
func fixController(ctx context.Context, f *fixing, finding Finding) ([]Step, plan.Findings, error) {
	switch evidence := finding.evidence.(type) {
	case bundle.Ref:
		steps, findings := f.scaleUp(ctx, []bundle.Ref{evidence})
		return steps, findings, nil
	case []*meta.CRD:
		return f.removeUnused(ctx, evidence)
	}
	return nil, nil, fmt.Errorf("%s needs its controller installed; --fix removes only CRDs that have no objects and no installer",
		finding.Ref.Name)
}

// removeUnused removes the CRDs of a group that has no controller and no objects. The engine refuses if one has appeared.
func (f *fixing) removeUnused(ctx context.Context, crds []*meta.CRD) ([]Step, plan.Findings, error) {
	unused := &bundle.Bundle{}
	for _, crd := range crds {
		object, err := f.cluster.Get(ctx, meta.CRDs(), "", crd.Name)
		if err != nil {
			return nil, nil, err
		}
		if object != nil {
			definition := &unstructured.Unstructured{Object: map[string]any{"spec": object.Object["spec"]}}
			definition.SetGroupVersionKind(object.GroupVersionKind())
			definition.SetName(crd.Name)
			unused.Objects = append(unused.Objects, bundle.Object{Unstructured: definition})
		}
	}
	goal := engine.Goal{Operation: plan.OpDelete, Bundle: unused}
	goal.RemoveCRDs = true
	return f.changeCRDs(ctx, "remove "+tally.Of(len(unused.Objects), "CRD"), goal)
}
