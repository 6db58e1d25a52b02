package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/crd/change"
	"dunnage.dev/dunnage/internal/crd/migrate"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/permit"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/plan"
)

// isOld reports whether a version of a CRD has gone or is on its way out: it is not the storage version, and it is not served,
// is deprecated, or was the storage version before.
func isOld(crd *meta.CRD, name string) bool {
	version := meta.Version(crd, name)
	if version == nil {
		return true
	}
	isLeaving := !version.Served || version.Deprecated || slices.Contains(crd.Status.StoredVersions, name)
	return isLeaving && !version.Storage
}

// oldEntries is the objects of one CRD whose managedFields name old versions.
type oldEntries struct {
	objects  tally.Objects
	versions sets.Set[string]
}

// checkStoredVersions finds the CRDs whose objects may be stored in an old version, or have managedFields that name one.
func checkStoredVersions(e *examination) check {
	byKind := map[schema.GroupKind]*oldEntries{}
	see := func(kind catalog.Kind, object *metav1.PartialObjectMetadata) {
		crd := e.crds[kind.GroupKind]
		if crd == nil {
			return
		}
		var named []string
		for _, entry := range object.ManagedFields {
			version := strings.TrimPrefix(entry.APIVersion, kind.Group+"/")
			if !isOld(crd, version) {
				continue
			}
			if byKind[kind.GroupKind] == nil {
				byKind[kind.GroupKind] = &oldEntries{versions: sets.New[string]()}
			}
			byKind[kind.GroupKind].versions.Insert(version)
			named = append(named, entry.Manager+" wrote through "+version)
		}
		if len(named) > 0 {
			byKind[kind.GroupKind].objects.Add(catalog.Object{Object: object, Kind: kind}.Ref(), strings.Join(named, ", "))
		}
	}
	conclude := func(context.Context) (findings []Finding) {
		for kind, crd := range e.crds {
			if crd.DeletionTimestamp == nil {
				findings = append(findings, storedFindings(crd, byKind[kind])...)
			}
		}
		return findings
	}
	return check{see: see, conclude: conclude}
}

// storedFindings reports managedFields that do no harm yet as a part of a pending migration, since that moves them too.
func storedFindings(crd *meta.CRD, entries *oldEntries) []Finding {
	stored := strings.Join(meta.OutdatedVersions(crd), ", ")
	migration := Repair{
		Action: "Rewrite its objects in " + meta.StorageVersion(crd), Command: []string{"dunnage", "crds", "migrate", crd.Name},
	}
	unmigrated := plan.Finding{
		Severity: plan.Warning, Code: code.OldStoredVersion, Ref: meta.CRDRef(crd.Name),
		Summary: fmt.Sprintf("objects may still be stored in %s, as status.storedVersions says, so an upgrade that removes %[1]s fails", stored),
	}
	switch {
	case entries == nil && stored == "":
		return nil
	case entries == nil:
		return []Finding{{Finding: unmigrated, Repairs: []Repair{migration}}}
	}
	versions := sets.List(entries.versions)
	removed := slices.DeleteFunc(slices.Clone(versions), func(name string) bool { return meta.Version(crd, name) != nil })
	cause := "the managedFields of " + tally.Of(entries.objects.Count(), "object") + " name "
	f := plan.Finding{
		Severity: plan.Warning, Code: code.OldManagedFields, Ref: meta.CRDRef(crd.Name),
		Summary: cause + strings.Join(versions, ", ") + "; once that version is removed, every server-side apply to such an object fails",
	}
	if len(removed) > 0 {
		f.Severity = plan.Error
		f.Summary = cause + strings.Join(removed, ", ") + ", which the CRD no longer has, so every server-side apply to such an object fails"
	} else if stored != "" {
		unmigrated.Details = []string{f.Summary}
		return []Finding{{Finding: unmigrated, Repairs: []Repair{migration}}}
	}
	stale := withFix(entries.objects.Finding(f)[0], "Move those entries to "+meta.StorageVersion(crd))
	stale.evidence = versions
	if stored == "" {
		return []Finding{stale}
	}
	return []Finding{{Finding: unmigrated, Repairs: []Repair{migration}}, stale}
}

// errOnlyTrying stops a rewrite after its dry run.
var errOnlyTrying = errors.New("this is a dry run")

// fixManagedFields moves managedFields entries off old versions. Each field stays with its field manager.
func fixManagedFields(ctx context.Context, f *fixing, finding Finding) ([]Step, plan.Findings, error) {
	versions, _ := finding.evidence.([]string)
	crd, err := f.cluster.CRD(ctx, finding.Ref.Name)
	if err != nil {
		return nil, nil, err
	}
	var findings plan.Findings
	options := migrate.Options{AcceptLoss: permit.Covers(f.opts.Allow, code.RewriteLoses, finding.Ref)}
	trial := options
	trial.OnFinding = func(found plan.Finding) { findings = append(findings, found) }
	trial.BeforeRewrite = func(context.Context) error { return errOnlyTrying }
	err = migrate.Retire(ctx, f.cluster, crd.Name, versions, trial)
	if refusal, ok := errors.AsType[*migrate.Error](err); ok {
		findings = append(findings, refusal.Findings...)
	} else if !errors.Is(err, errOnlyTrying) {
		return nil, nil, err
	}
	options.BeforeRewrite = func(ctx context.Context) error {
		reason := "before moving managedFields from " + strings.Join(versions, ", ")
		_, err := f.saveBackup(ctx, backup.Request{ChangeID: reason, Reason: reason, Kinds: []backup.Kind{{CRD: crd.Name, All: true}}})
		return err
	}
	editor := change.Editor{Cluster: f.cluster, Name: crd.Name, LockOptions: lock.Options{Timeout: f.opts.Timeout}}
	return []Step{{
		Summary: fmt.Sprintf("back up the objects of %s, and move the managedFields of %d of them off %s",
			crd.Name, finding.Count, strings.Join(versions, ", ")),
		needs: append(f.toBackUp(),
			permissionOn(catalog.OfCRD(crd), "", "get", "list", "patch"),
			model.Permission{Verbs: []string{"patch"}, Group: meta.Extensions, Resource: meta.CRDs().Resource},
			model.Permission{
				Verbs: []string{"get", "create", "update", "delete"}, Group: "coordination.k8s.io", Resource: "leases",
				Namespace: f.opts.Backups.Namespace,
			}),
		run: func(ctx context.Context) error {
			return editor.WithLock(ctx, f.opts.Backups.Namespace, func(ctx context.Context, _ change.Editor) error {
				return migrate.Retire(ctx, f.cluster, crd.Name, versions, options)
			})
		},
	}}, findings, nil
}
