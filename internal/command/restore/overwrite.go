package restore

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/engine/gate"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/plan"
)

// closingTime bounds the gate's work after the last write, which is done even if the restore was interrupted.
const closingTime = time.Minute

// openGate returns the gate through which live objects are overwritten, once it has backed them up. The gate makes
// sure, as in any other run, that what a write destroys is in a backup even if someone has just changed it.
func (r *restoration) openGate(ctx context.Context) (*gate.Gate, error) {
	var request impact.Request
	var toBackUp []impact.Object
	for _, kind := range r.Kinds {
		d := r.destinations[kind.Name]
		for _, live := range d.overwrite {
			request.Targets = append(request.Targets, overwriting(live))
			toBackUp = append(toBackUp, live)
		}
		for _, pvcs := range d.deletedPVCs {
			for _, pvc := range pvcs {
				toBackUp = append(toBackUp, impact.Object{Kind: pvcKind(), Namespace: pvc.Namespace, Name: pvc.Name})
			}
		}
	}
	// An overwrite deletes no dependents, so the gate has nothing to keep from the garbage collector, or to report.
	g := gate.New(r.cluster, request, impact.Assessment{}, gate.Options{Save: r.save, Note: func(plan.Finding) {}, OnWrite: func() {}})
	return g, g.BackUp(ctx, toBackUp)
}

func overwriting(live impact.Object) impact.Target {
	return impact.Target{Object: live, Action: impact.Overwrite, Backup: impact.Always}
}

func (r *restoration) closeGate(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closingTime)
	defer cancel()
	return r.gate.Close(ctx)
}

// save stores a backup for the gate, which makes one at a time.
func (r *restoration) save(ctx context.Context, request backup.Request) (plan.BackupInfo, error) {
	request.Release, request.Reason = r.archive.Release, "before restoring "+r.archive.Name
	request.ChangeID, request.Restoring = r.archive.Name, r.archive.Name
	info, err := backup.Create(ctx, r.cluster, r.Target, request)
	switch {
	case err != nil:
	case r.result.Backup == nil:
		r.result.Backup = &info
	default:
		r.result.LaterBackups = append(r.result.LaterBackups, info)
	}
	return info, err
}

// overwrite replaces a live object. The write has the resourceVersion of what the gate has cleared as its precondition.
func (r *restoration) overwrite(
	ctx context.Context, d *destination, f fit, live *unstructured.Unstructured,
) (*unstructured.Unstructured, error) {
	if err := d.refuseUnshownPVCs(f.object, live); err != nil {
		return nil, err
	}
	if !r.gate.IsTarget(live.GetUID()) {
		// The plan overwrites the object of this name, and someone has deleted and created it since the check.
		r.gate.Admit(overwriting(impact.ObjectOf(d.kind, live)))
	}
	if _, err := r.gate.ClearAsRead(ctx, live); err != nil {
		return nil, err
	}
	return r.put(ctx, d, f, live, false)
}
