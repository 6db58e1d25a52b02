package restore

import (
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/permit"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/plan"
)

// Restoring a StatefulSet with fewer replicas and whenScaled: Delete deletes PersistentVolumeClaims. A restore finds them by
// name, and not through the gate's search for dependents, so it needs no permission to list the namespace's objects.

func pvcKind() catalog.Kind {
	return catalog.Kind{
		GroupKind: schema.GroupKind{Kind: "PersistentVolumeClaim"}, Plural: "persistentvolumeclaims", Namespaced: true, Versions: []string{"v1"},
	}
}

// pvcsDeletedBy names the PersistentVolumeClaims that a StatefulSet's controller deletes once live is replaced by saved.
func (d *destination) pvcsDeletedBy(saved, live *unstructured.Unstructured) (pvcs []bundle.Ref) {
	if live == nil {
		return nil
	}
	target, _ := impact.ScaledDown(d.kind, live, saved)
	for _, name := range target.PVCs {
		pvcs = append(pvcs, bundle.Ref{Kind: "PersistentVolumeClaim", Namespace: live.GetNamespace(), Name: name})
	}
	return pvcs
}

func (d *destination) noteDeletedPVCs(saved, live *unstructured.Unstructured) {
	if pvcs := d.pvcsDeletedBy(saved, live); len(pvcs) > 0 {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.deletedPVCs[backup.Views{live}.Ref()] = pvcs
	}
}

// refuseUnshownPVCs stops the overwrite of a StatefulSet that has been scaled up since the check.
func (d *destination) refuseUnshownPVCs(saved, live *unstructured.Unstructured) error {
	shown := d.deletedPVCs[backup.Views{live}.Ref()]
	for _, pvc := range d.pvcsDeletedBy(saved, live) {
		if !slices.Contains(shown, pvc) {
			return apierrors.NewBadRequest(fmt.Sprintf("it has been scaled up since the check, and restoring it would delete %s", pvc))
		}
	}
	return nil
}

func (p *Plan) volumeFindings(d *destination) (findings plan.Findings) {
	for _, set := range slices.SortedFunc(maps.Keys(d.deletedPVCs), bundle.Ref.Compare) {
		pvcs := d.deletedPVCs[set]
		f := plan.Finding{Severity: plan.Error, Code: code.VolumeData, Ref: set,
			Summary: "restoring it scales it down, and with whenScaled: Delete that deletes " + tally.Of(len(pvcs), "volume")}
		f = remedy.Offer(tally.About(f, pvcs),
			remedy.Do("Export the backup, and apply it with today's number of replicas"), remedy.Permit("Or delete them", f.Code, set))
		if permit.Covers(p.options.Allow, f.Code, set) {
			f = remedy.Accepted(f)
		}
		findings = append(findings, f)
	}
	return findings
}
