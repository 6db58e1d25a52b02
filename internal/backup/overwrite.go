package backup

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/permit"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// savedCopy is what a restore remembers of an object that it has backed up.
type savedCopy struct {
	resourceVersion string
	content         impact.Content
}

// saveOverwritten backs up all that the check found to be overwritten, and the claims that go as a result.
func (r *restoration) saveOverwritten(ctx context.Context) error {
	var kinds []Kind
	for _, k := range r.Kinds {
		d := r.destinations[k.Name]
		if len(d.overwrite) > 0 {
			kinds = append(kinds, d.kindWith(slices.Collect(maps.Keys(d.overwrite))))
		}
		for _, claims := range d.deletedClaims {
			kinds = append(kinds, Kind{Resource: meta.Core("persistentvolumeclaims"), Objects: claims})
		}
	}
	if len(kinds) == 0 {
		return nil
	}
	info, err := r.save(ctx, kinds)
	if err == nil {
		r.result.Backup = &info
	}
	return err
}

// saveIfChanged backs an object up again if someone has written to it since its backup. The write that
// replaces it has the resourceVersion of live as its precondition, so what it destroys is in a backup.
func (r *restoration) saveIfChanged(ctx context.Context, d *destination, live *unstructured.Unstructured) error {
	r.saving.Lock()
	defer r.saving.Unlock()
	saved := r.copies[live.GetUID()]
	if saved.resourceVersion == live.GetResourceVersion() || saved.content == impact.ContentOf(live) {
		return nil
	}
	info, err := r.save(ctx, []Kind{d.kindWith([]bundle.Ref{Views{live}.Ref()})})
	if err == nil {
		r.result.LaterBackups = append(r.result.LaterBackups, info)
	}
	return err
}

func (r *restoration) save(ctx context.Context, kinds []Kind) (Info, error) {
	copies := map[types.UID]savedCopy{}
	info, err := Create(ctx, r.cluster, r.Target, Request{
		Release: r.backup.Release, Reason: "before restoring " + r.backup.Name, Aim: r.backup.Name, Restoring: r.backup.Name, Kinds: kinds,
		OnSaved: func(object *unstructured.Unstructured) {
			copies[object.GetUID()] = savedCopy{object.GetResourceVersion(), impact.ContentOf(object)}
		},
	})
	if err == nil {
		maps.Copy(r.copies, copies)
	}
	return info, err
}

func (d *destination) kindWith(objects []bundle.Ref) Kind {
	kind := Kind{Resource: d.kind.Resource(), Objects: objects}
	if d.live != nil {
		kind.CRD = d.name
	}
	return kind
}

// claimsDeletedBy names the PersistentVolumeClaims that a StatefulSet's controller deletes once live is replaced by saved.
func (d *destination) claimsDeletedBy(saved, live *unstructured.Unstructured) (claims []bundle.Ref) {
	if live == nil {
		return nil
	}
	target, _ := impact.ScaledDown(d.kind, live, saved)
	for _, name := range target.Claims {
		claims = append(claims, bundle.Ref{Kind: "PersistentVolumeClaim", Namespace: live.GetNamespace(), Name: name})
	}
	return claims
}

func (d *destination) noteDeletedClaims(saved, live *unstructured.Unstructured) {
	if claims := d.claimsDeletedBy(saved, live); len(claims) > 0 {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.deletedClaims[Views{live}.Ref()] = claims
	}
}

// refuseUnshownClaims stops the overwrite of a StatefulSet that has been scaled up since the check.
func (d *destination) refuseUnshownClaims(saved, live *unstructured.Unstructured) error {
	shown := d.deletedClaims[Views{live}.Ref()]
	for _, claim := range d.claimsDeletedBy(saved, live) {
		if !slices.Contains(shown, claim) {
			return apierrors.NewBadRequest(fmt.Sprintf("it has been scaled up since the check, and restoring it would delete %s", claim))
		}
	}
	return nil
}

func (p *Plan) volumeFindings(d *destination) (findings plan.Findings) {
	for _, set := range slices.SortedFunc(maps.Keys(d.deletedClaims), bundle.Ref.Compare) {
		claims := d.deletedClaims[set]
		f := plan.Finding{Severity: plan.Error, Code: code.VolumeData, Ref: set,
			Summary: "restoring it scales it down, and with whenScaled: Delete that deletes " + tally.Of(len(claims), "volume")}
		f = remedy.Offer(tally.About(f, claims),
			remedy.Do("Export the backup, and apply it with today's number of replicas"), remedy.Permit("Or delete them", f.Code, set))
		if permit.Covers(p.options.Allow, f.Code, set) {
			f = remedy.Accepted(f)
		}
		findings = append(findings, f)
	}
	return findings
}
