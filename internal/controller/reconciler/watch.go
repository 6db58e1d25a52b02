package reconciler

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fieldselector "k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/controller/drift"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// maxBlockers limits how many of the objects that a refusal names are watched. Each needs a watch of its own.
const maxBlockers = 24

// watchObjects watches the release's live objects for drift. It returns the resources that the release's identity may not watch.
//
// Each release has its own watches, made as its own identity. Shared informers would have to run as the controller, with the
// permission to list everything, Secrets included. These need no such permission, and show a tenant nothing that it could not read.
func (r *reconciliation) watchObjects(ctx context.Context) (forbidden []string, err error) {
	if !r.recordRead {
		if err := r.readRecord(ctx); err != nil {
			return nil, err
		}
	}
	if err := r.takeControl(ctx); err != nil {
		return nil, err
	}
	if !r.controlsRelease() {
		r.watches.objects.Stop()
		return nil, nil
	}
	targets := inventoryTargets(r.spec.Release, r.record)
	return r.watches.objects.Follow(r.lifetime, r.cluster.Metadata, targets, objectFingerprint(r.spec.Release, r.record)), nil
}

// takeControl makes the record name this object as the controller of a release that was installed by other means.
// A run normally does that, but a run that has nothing to change does not write the record.
func (r *reconciliation) takeControl(ctx context.Context) error {
	if !r.ranDesired || r.record == nil || r.controlsRelease() || r.record.Latest().State != plan.Succeeded {
		return nil
	}
	updated, err := r.stored.SetController(ctx, r.record, r.ref)
	if err != nil {
		r.recordRead = false
		return err
	}
	r.record = updated
	r.trackRecordedObjects()
	return nil
}

// objectFingerprint changes when an object is recreated, deleted or edited, or when a CRD loses the release's claim.
func objectFingerprint(release plan.Release, rec *record.Record) drift.Fingerprint {
	claim := meta.ClaimKey(release)
	recorded := make(map[types.UID]string, len(rec.Inventory))
	for _, entry := range rec.Inventory {
		recorded[entry.UID] = entry.FieldsHash
	}
	return func(resource schema.GroupResource, live metav1.Object) string {
		isCRD := resource == meta.CRDs().GroupResource()
		unclaimed := isCRD && live.GetAnnotations()[claim] == ""
		if live.GetDeletionTimestamp() != nil || unclaimed {
			return fmt.Sprint("lost ", live.GetUID(), live.GetGeneration())
		}
		hash := fields.Hash(live, isCRD)
		if hash != recorded[live.GetUID()] {
			// Another manager may keep a field of the bundle, as a platform does with a list that it extends.
			// An edit of that field then shows only among the other managers.
			hash += fields.HashOfOthers(live)
		}
		return string(live.GetUID()) + hash
	}
}

// inventoryTargets returns the objects in a record's inventory, each with the objectFingerprint that the last run left it with.
func inventoryTargets(release plan.Release, rec *record.Record) drift.Targets {
	targets := drift.Targets{}
	for _, entry := range rec.Inventory {
		if entry.Hook || entry.Resource == "" {
			continue
		}
		expected := string(entry.UID) + entry.FieldsHash
		if entry.UID == "" || entry.FieldsHash == "" {
			expected = drift.Unknown
		}
		selection := kube.Selection{
			Resource:  schema.GroupVersionResource{Group: entry.Ref.Group, Version: entry.Version, Resource: entry.Resource},
			Namespace: entry.Ref.Namespace,
			Labels:    meta.Selector(release, entry.Ref),
		}
		targets.Add(selection, entry.Ref.Name, expected)
	}
	return targets
}

// watchBlockers watches the objects that a refusal names, because a change to one of them may lift the refusal.
func (r *reconciliation) watchBlockers(ctx context.Context, status Status) {
	if status.Reason != v1.ReasonRefused && status.Reason != v1.ReasonDeletionBlocked {
		r.watches.blockers.Stop()
		return
	}
	var refs []bundle.Ref
	for _, finding := range errorsOf(status.Findings) {
		refs = append(refs, finding.Ref)
		refs = append(refs, finding.Affected...)
	}
	if len(refs) == 0 {
		return
	}
	kinds, err := r.cluster.Catalog(ctx)
	if err != nil {
		return // The refusal is still checked again at the interval.
	}
	targets := drift.Targets{}
	for _, ref := range refs {
		if kind, served := kinds.Kinds[ref.GroupKind()]; served && ref.Name != "" && len(targets) < maxBlockers {
			targets.Add(selectByName(kind.Resource(), ref), ref.Name, drift.Unknown)
		}
	}
	r.watches.blockers.Follow(r.lifetime, r.cluster.Metadata, targets, blockerFingerprint)
}

// blockerFingerprint ignores status updates, if the object's kind has a generation to tell them apart by.
func blockerFingerprint(_ schema.GroupResource, live metav1.Object) string {
	if live.GetGeneration() == 0 {
		return live.GetResourceVersion()
	}
	return record.Sum(fmt.Append(nil, live.GetUID(), live.GetGeneration(), live.GetLabels(), live.GetAnnotations(), live.GetFinalizers()))
}

func selectByName(resource schema.GroupVersionResource, ref bundle.Ref) kube.Selection {
	byName := fieldselector.OneTermEqualSelector("metadata.name", ref.Name)
	return kube.Selection{Resource: resource, Namespace: ref.Namespace, Fields: byName.String()}
}
