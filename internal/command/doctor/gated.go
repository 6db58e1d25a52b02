package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/engine/gate"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/engine/observe"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/permit"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/kube/served"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/plan"
)

// fieldManager is that of the writes which unblock a webhook or a deletion. It is not a release's, which would take them for its own.
const fieldManager = "dunnage-doctor"

// errChanged ends a repair whose cause or object is no longer what its plan has shown.
var errChanged = errors.New("run `dunnage doctor` again")

// gated is the part of a repair that destroys something, and so passes the gate.
type gated struct {
	*fixing
	reason   string
	request  impact.Request
	planned  impact.Assessment
	findings plan.Findings
	gate     *gate.Gate
	// precaution is set if the repair is meant to lose nothing, so that its backup is not kept for good as a last copy.
	precaution bool
}

// passGate finds what goes with the targets. Its findings refuse a loss that has not been accepted.
func (f *fixing) passGate(ctx context.Context, finding Finding, targets ...impact.Target) (*gated, error) {
	if stuck, isTraced := finding.evidence.(*traced); isTraced {
		f.avoidNamespaces(stuck.TerminatingNamespaces())
	}
	g := &gated{
		fixing: f, reason: "the repair of " + string(finding.Code) + " on " + finding.Ref.String(),
		request: impact.Request{Targets: targets, Allow: f.opts.Allow, KeepVolumes: f.opts.KeepVolumes, KeepCRDs: true},
	}
	survey, err := observe.Survey(ctx, f.cluster, f.kinds, g.request, targets)
	if err != nil {
		return nil, err
	}
	g.planned = impact.Assess(g.request, survey)
	g.findings = slices.Concat(g.unlistedKindFindings(finding.Ref), impact.VolumeFindings(g.planned.Dependents),
		impact.DataFindings(g.planned.Dependents), impact.KeptFindings(g.planned.Kept))
	for _, target := range targets {
		if target.Action == impact.Delete && meta.IsVolume(target.Ref()) {
			const loss = "goes, and maybe the data on its disk, which no backup has"
			g.findings = append(g.findings, f.unlessAllowed(code.VolumeData, target.Ref(), loss))
		}
	}
	note := func(found plan.Finding) { f.result.Plan.Findings = append(f.result.Plan.Findings, found) }
	g.gate = gate.New(f.cluster, g.request, g.planned, gate.Options{Save: g.save, Note: note, OnWrite: func() {}})
	return g, nil
}

// avoidNamespaces keeps the backups and their keys out of the namespaces that are being deleted.
func (f *fixing) avoidNamespaces(terminating []string) {
	backups := &f.opts.Backups
	backups.Leaving = terminating
	if slices.Contains(terminating, backups.Namespace) {
		backups.Namespace = backup.FallbackNamespace
	}
	if slices.Contains(terminating, backups.Namespace) {
		backups.Dir = cmp.Or(backups.Dir, ".")
	}
}

// save stores a backup. If a dead webhook refuses its Secrets, as the very one that is being repaired may, it goes to a file.
func (g *gated) save(ctx context.Context, request backup.Request) (plan.BackupInfo, error) {
	request.Reason, request.Precaution = g.reason, g.precaution
	info, err := g.saveBackup(ctx, request)
	if kube.AdmissionWebhookDown(err) && g.opts.Backups.Dir == "" {
		g.opts.Backups.Dir = "."
		return g.saveBackup(ctx, request)
	}
	return info, err
}

// unlessAllowed returns an error that --allow accepts, or the accepted finding.
func (f *fixing) unlessAllowed(c plan.Code, ref bundle.Ref, summary string, first ...plan.Remedy) plan.Finding {
	finding := plan.Finding{Severity: plan.Error, Code: c, Ref: ref, Summary: summary}
	if permit.Covers(f.opts.Allow, c, ref) {
		return remedy.Accepted(finding)
	}
	return remedy.Offer(finding, append(first, remedy.Permit("To go on all the same", c, ref))...)
}

func (g *gated) unlistedKindFindings(ref bundle.Ref) (findings plan.Findings) {
	var volumes, others []string
	for _, unlisted := range g.planned.Unlisted {
		if slices.ContainsFunc(g.request.Targets, unlisted.HidesVolumesOf) {
			volumes = append(volumes, unlisted.String())
		} else {
			others = append(others, unlisted.String())
		}
	}
	if len(volumes) > 0 {
		f := g.unlessAllowed(code.VolumesUnchecked, ref, "volumes cannot be listed, so it is not known whether any would be deleted too",
			remedy.Do("Use an account that may list them"))
		f.Details = volumes
		findings = append(findings, f)
	}
	if len(others) > 0 {
		findings = append(findings, plan.Finding{
			Severity: plan.Unchecked, Code: code.DependentsUnchecked, Details: tally.Lines(others),
			Summary: tally.Of(len(others), "kind") + " cannot be listed; any dependents of those kinds are deleted with no backup",
		})
	}
	return findings
}

// steps returns the backup, and then the step that destroys. Only that step may ask the gate for a clearance.
func (g *gated) steps(destroy Step) []Step {
	run := destroy.run
	destroy.run = func(ctx context.Context) error {
		err := run(ctx)
		if refusal, refused := errors.AsType[gate.Refusal](err); refused {
			g.result.Plan.Findings = append(g.result.Plan.Findings, refusal...)
		}
		return errors.Join(err, g.gate.Close(context.WithoutCancel(ctx)))
	}
	for _, kept := range g.planned.Kept {
		destroy.needs = append(destroy.needs, permissionOn(kept.Kind, kept.Namespace, "get", "patch"))
	}
	saved := impact.ToBackUp(g.request, g.planned)
	var collected []string
	for _, dependent := range g.planned.Dependents {
		collected = append(collected, "the garbage collector then deletes "+dependent.Ref().String())
	}
	destroy.Details = append(destroy.Details, tally.Lines(collected)...)
	if len(saved) == 0 {
		return []Step{destroy}
	}
	return []Step{{Summary: "back up " + tally.Of(len(saved), "object"), run: g.gate.BackUpPlanned}, destroy}
}

// withClearance calls write with an object as it is now, and again after a conflict. It does nothing if the object has gone.
func (g *gated) withClearance(
	ctx context.Context, object impact.Object, write func(*unstructured.Unstructured, gate.Clearance) error,
) error {
	return kube.RetryOnConflict(ctx, func() error {
		live, err := served.Get(ctx, g.cluster, object.Kind.Resource(), object.Namespace, object.Name)
		if live == nil || live.GetUID() != object.UID {
			return err
		}
		clearance, err := g.gate.ClearAsRead(ctx, live)
		if err != nil {
			return err
		}
		return write(live, clearance)
	})
}

// caller is a webhook configuration, an APIService or a CRD, as the plan has read it. A revision of Helm's is changed alike.
type caller struct {
	impact.Object
	read *unstructured.Unstructured
}

// readCaller reads the object of a finding, which must still be the one that was diagnosed.
func (f *fixing) readCaller(ctx context.Context, finding Finding) (caller, error) {
	kind := f.kinds.Kinds[finding.Ref.GroupKind()]
	live, err := f.readUnlocked(ctx, kind, finding.Ref)
	if err != nil {
		return caller{}, err
	}
	if live == nil || !faultsOf(finding)[0].IsOf(live) {
		return caller{}, fmt.Errorf("%s has just changed: %w", finding.Ref, errChanged)
	}
	return caller{Object: impact.ObjectOf(kind, live), read: live}, nil
}

// readUnlocked reads a caller, and a CRD at a moment when no live run has locked it. A run that locks it later changes an
// annotation, and so stops the repair. Taking the lock would need a Lease, which a cluster in this state may refuse.
func (f *fixing) readUnlocked(ctx context.Context, kind catalog.Kind, ref bundle.Ref) (*unstructured.Unstructured, error) {
	awaited := ""
	for {
		live, err := f.cluster.Get(ctx, kind.Resource(), "", ref.Name)
		if live == nil || !meta.IsCRD(ref) {
			return live, err
		}
		holder := live.GetAnnotations()[meta.LockKey]
		if holder == "" || holder == awaited { // The annotation of a killed run stays.
			return live, nil
		}
		if _, err := lock.AwaitCRD(ctx, f.cluster, ref.Name, nil, lock.Options{Timeout: f.opts.Timeout}); err != nil {
			return nil, err
		}
		awaited = holder
	}
}

// change calls write, unless someone has edited the caller since the plan. They may have repaired it.
func (g *gated) change(ctx context.Context, c caller, write func(*unstructured.Unstructured, gate.Clearance) error) error {
	return g.withClearance(ctx, c.Object, func(live *unstructured.Unstructured, clearance gate.Clearance) error {
		if impact.ContentOf(live) != impact.ContentOf(c.read) {
			return fmt.Errorf("%s has changed since the plan: %w", c.Ref(), errChanged)
		}
		return write(live, clearance)
	})
}

// overwrite updates a caller with an edit.
func (g *gated) overwrite(ctx context.Context, c caller, edit func(*unstructured.Unstructured) error) error {
	return g.change(ctx, c, func(live *unstructured.Unstructured, clearance gate.Clearance) error {
		if err := edit(live); err != nil {
			return err
		}
		return clearance.Write(func(types.UID, string) error { // The object carries both preconditions.
			_, err := g.cluster.Replace(ctx, c.Kind.Resource(), live, kube.Write{Manager: fieldManager})
			return err
		})
	})
}

func permissionOn(kind catalog.Kind, namespace string, verbs ...string) model.Permission {
	return model.Permission{Verbs: verbs, Group: kind.Group, Resource: kind.Plural, Namespace: namespace}
}
