package reconciler

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fieldselector "k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/controller/drift"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// maxBlockers bounds the objects of a refusal that are watched. Each takes a watch of its own.
const maxBlockers = 24

// watchObjects follows the record's inventory, and returns the resources that the subject's identity may not watch.
//
// Watches that releases shared would have to be the controller's own, with the
// right to list everything, Secrets included. These need no right of the
// controller's, and show a tenant nothing that it could not see.
func (p *pass) watchObjects(ctx context.Context) (unwatched []string, err error) {
	if !p.read {
		if err := p.readRecord(ctx); err != nil {
			return nil, err
		}
	}
	// A run that changes nothing writes no record, so a release that was taken over as it stood is marked here.
	if p.ran && p.rec != nil && !p.ours() && p.rec.Latest().State == plan.Succeeded {
		p.rec.Controller = p.ref
		if err := p.store.Save(ctx, p.rec); err != nil {
			p.read = false
			return nil, err
		}
		p.noteRecorded()
	}
	if !p.ours() {
		p.objects.Stop()
		return nil, nil
	}
	claim := meta.ClaimKey(p.Release)
	return p.objects.Follow(p.life, p.cluster.Metadata, targetsOf(p.Release, p.rec), func(resource schema.GroupResource, live metav1.Object) string {
		isCRD := resource == meta.CRDs().GroupResource()
		if live.GetDeletionTimestamp() != nil || isCRD && live.GetAnnotations()[claim] == "" {
			return fmt.Sprint("lost ", live.GetUID(), live.GetGeneration())
		}
		return string(live.GetUID()) + fields.Hash(live, isCRD)
	}), nil
}

func targetsOf(release plan.Release, rec *record.Record) drift.Targets {
	targets := drift.Targets{}
	for _, e := range rec.Inventory {
		if e.Hook || e.Resource == "" {
			continue
		}
		expected := string(e.UID) + e.Fields
		if e.UID == "" || e.Fields == "" {
			expected = drift.Unknown
		}
		resource := schema.GroupVersionResource{Group: e.Ref.Group, Version: e.Version, Resource: e.Resource}
		targets.Add(kube.Selection{Resource: resource, Namespace: e.Ref.Namespace, Labels: meta.Selector(release, e.Ref)}, e.Ref.Name, expected)
	}
	return targets
}

// watchBlockers follows the objects that a state's errors name, if a change to one could end it.
func (p *pass) watchBlockers(ctx context.Context, s State) {
	if s.Reason != v1.ReasonRefused && s.Reason != v1.ReasonDeletionBlocked {
		p.blockers.Stop()
		return
	}
	var refs []bundle.Ref
	for _, f := range errorsOf(s.Findings) {
		refs = append(append(refs, f.Ref), f.Affected...)
	}
	if len(refs) == 0 {
		return
	}
	kinds, err := p.cluster.Catalog(ctx)
	if err != nil {
		return // The interval is left.
	}
	targets := drift.Targets{}
	for _, ref := range refs {
		if kind, served := kinds.Kinds[ref.GroupKind()]; served && ref.Name != "" && len(targets) < maxBlockers {
			targets.Add(byName(kind.Resource(), ref), ref.Name, drift.Unknown)
		}
	}
	p.blockers.Follow(p.life, p.cluster.Metadata, targets, func(_ schema.GroupResource, live metav1.Object) string {
		if live.GetGeneration() == 0 {
			return live.GetResourceVersion()
		}
		return record.Sum(fmt.Append(nil, live.GetUID(), live.GetGeneration(), live.GetLabels(), live.GetAnnotations(), live.GetFinalizers()))
	})
}

func byName(resource schema.GroupVersionResource, ref bundle.Ref) kube.Selection {
	return kube.Selection{Resource: resource, Namespace: ref.Namespace, Fields: fieldselector.OneTermEqualSelector("metadata.name", ref.Name).String()}
}
