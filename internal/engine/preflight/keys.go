package preflight

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// missingKeys returns a finding for each encryption key that the record or a backup needs, and that the user can store nowhere.
// A run that stays in the release's namespace needs no key, and makes no request here.
func missingKeys(ctx context.Context, c *kube.Cluster, d *model.Decisions, p *model.Plan) []plan.Finding {
	var findings []plan.Finding
	reported := map[record.Key]bool{}
	check := func(use meta.StoreUse, refs []bundle.Ref) {
		bucket := blob.NewBucket(c, d.Release.Namespace, use, d.Release.Name)
		bucket.SetDeletedNamespaces(p.Storage.DeletedNamespaces)
		example := map[record.Key]bundle.Ref{}
		for _, ref := range slices.Backward(refs) {
			example[record.KeyFor(d.Release.Namespace, ref)] = ref
		}
		delete(example, "")
		for _, key := range slices.Sorted(maps.Keys(example)) {
			if use == meta.StoreBackup && bucket.CheckKey(ctx, record.AdminKey) == nil {
				return // That one key serves a whole backup.
			}
			// Any other failure may be transient. If it is not, the run stops at it before changing an object that it could not store.
			err := bucket.CheckKey(ctx, key)
			if errors.Is(err, blob.ErrNoPlaceForKey) && !reported[key] {
				reported[key] = true
				findings = append(findings, plan.Finding{
					Severity: plan.Error, Code: code.Forbidden, Ref: example[key], Hint: blob.KeysHint,
					Summary: fmt.Sprintf("the %s has to encrypt objects from outside namespace %s, and %v", use, d.Release.Namespace, err),
				})
			}
		}
	}
	check(meta.StoreRecord, recordedRefs(d))
	check(meta.StoreBackup, backedUpRefs(ctx, c, d, p))
	return findings
}

// changesKeyPlaces reports whether the run creates or deletes a Namespace other than its own. Even an administrator may then
// have no place for a key, where admission keeps Secrets out of kube-system.
func changesKeyPlaces(d *model.Decisions) bool {
	return slices.ContainsFunc(d.Items, func(item *model.Item) bool {
		comesOrGoes := item.Action == plan.Create || item.Action == plan.Delete
		return comesOrGoes && meta.IsNamespace(item.Ref) && item != d.ReleaseNamespace()
	})
}

func recordedRefs(d *model.Decisions) []bundle.Ref {
	if !d.Recorded || d.EndsRelease {
		return nil
	}
	var refs []bundle.Ref
	leaving := d.DeletedNamespaces()
	for _, item := range d.Items {
		// The earlier revisions still need the key of a namespace that the run deletes.
		if item.Desired != nil || slices.Contains(leaving, item.Ref.Namespace) {
			refs = append(refs, item.Ref)
		}
	}
	return refs
}

// backedUpRefs returns what the run is known to back up to the release's namespace, with one custom resource for each namespace.
func backedUpRefs(ctx context.Context, c *kube.Cluster, d *model.Decisions, p *model.Plan) []bundle.Ref {
	if d.BackupDir != "" || p.Storage.LosesNamespace() {
		return nil
	}
	var refs []bundle.Ref
	for _, object := range impact.ToBackUp(d.Destruction, d.Impact) {
		refs = append(refs, object.Ref())
	}
	for _, task := range p.Tasks {
		switch job := task.Job.(type) {
		case model.UpgradeCRD:
			if job.Stage.Action == plan.Migrate {
				refs = append(refs, oneInEachNamespace(ctx, c, d, job.Stage.CRD)...)
			}
		case model.Detach:
			refs = append(refs, oneInEachNamespace(ctx, c, d, job.CRD)...)
		}
	}
	return refs
}

func oneInEachNamespace(ctx context.Context, c *kube.Cluster, d *model.Decisions, crd *meta.CRD) []bundle.Ref {
	kind, served := d.Catalog.Kinds[schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}]
	if !served {
		return nil
	}
	byNamespace := map[string]bundle.Ref{}
	// That the custom resources cannot be listed is the subject of another finding.
	_ = c.ListMetadata(ctx, kube.Selection{Resource: kind.Resource()}, func(object *metav1.PartialObjectMetadata) error {
		byNamespace[object.Namespace] = catalog.Object{Object: object, Kind: kind}.Ref()
		return nil
	})
	return slices.Collect(maps.Values(byNamespace))
}
