package migrate

import (
	"context"
	"slices"

	"dunnage.dev/dunnage/internal/crd/change"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Task says how far a migration goes.
type Task struct {
	// Rewrite stores every custom resource in the storage version, and trims status.storedVersions.
	Rewrite bool
	// Retire names the versions that are about to be removed. They stop being served, and no managedFields entry
	// names them afterwards. Rewrite must be set if custom resources may be stored in any of them.
	Retire []string
}

// Perform takes a CRD through the steps of a migration, in the one order that is safe. The caller must have locked the CRD.
// Every step can be repeated, so after a failure or a kill, call it again.
func Perform(ctx context.Context, editor change.Editor, task Task, opts Options) (result Result, err error) {
	if err := serveStored(ctx, editor, task.Retire); err != nil {
		return result, err
	}
	if task.Rewrite {
		result, err = Run(ctx, editor.Cluster, editor.Name, opts)
		if err != nil {
			return result, err
		}
	}
	if len(task.Retire) == 0 {
		return result, nil
	}
	// While a version is served, any write through it leaves a new managedFields entry in that version.
	err = editor.EditSpec(ctx, func(crd *meta.CRD) {
		for i := range crd.Spec.Versions {
			version := &crd.Spec.Versions[i]
			staysServed := version.Served && !slices.Contains(task.Retire, version.Name)
			version.Served = version.Storage || staysServed
		}
	})
	if err != nil {
		return result, err
	}
	return result, Retire(ctx, editor.Cluster, editor.Name, task.Retire, opts)
}

// serveStored serves those of the given versions that custom resources may be stored in, if a webhook converts them.
// Only a read through its own version shows all of an object, to the round trip and to the backup.
func serveStored(ctx context.Context, editor change.Editor, versions []string) error {
	if len(versions) == 0 {
		return nil
	}
	live, err := editor.Read(ctx)
	if err != nil || meta.ConversionWebhook(live.CRD) == nil {
		return err
	}
	hidden := slices.DeleteFunc(meta.OutdatedVersions(live.CRD), func(name string) bool {
		version := meta.Version(live.CRD, name)
		return version == nil || version.Served || !slices.Contains(versions, name)
	})
	if len(hidden) == 0 {
		return nil
	}
	return editor.EditSpec(ctx, func(crd *meta.CRD) {
		for i := range crd.Spec.Versions {
			version := &crd.Spec.Versions[i]
			version.Served = version.Served || slices.Contains(hidden, version.Name)
		}
	})
}
