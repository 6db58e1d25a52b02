package restore

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/permit"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/plan"
)

// assessment is what one pass of the check has found for one kind. It is safe for concurrent use.
type assessment struct {
	unserved, pruned, prunedStatus, invalid tally.Objects

	mu     sync.Mutex
	counts plan.RestoreCounts
	// unfit has the versions of the objects that the CRD would prune or refuse.
	unfit map[string]bool
	// overwrite has the live objects that the restore replaces.
	overwrite map[bundle.Ref]impact.Object
	// deletedPVCs has the PersistentVolumeClaims that are deleted when each StatefulSet is overwritten.
	deletedPVCs map[bundle.Ref][]bundle.Ref
}

func newAssessment() *assessment {
	return &assessment{unfit: map[string]bool{}, overwrite: map[bundle.Ref]impact.Object{}, deletedPVCs: map[bundle.Ref][]bundle.Ref{}}
}

func (a *assessment) countCreated() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.counts.Created++
}

func (a *assessment) countSkipped() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.counts.Skipped++
}

func (a *assessment) countOverwritten(ref bundle.Ref, live impact.Object) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.counts.Overwritten++
	a.overwrite[ref] = live
}

func (a *assessment) overwrites(ref bundle.Ref) bool {
	_, planned := a.overwrite[ref]
	return planned
}

// noteUnfit counts an object that the CRD would prune or refuse, or whose versions it does not serve.
func (a *assessment) noteUnfit(all backup.Views, f fit) {
	view := f.object
	if view == nil {
		view = all[0]
		a.unserved.Add(all.Ref(), view.GetAPIVersion())
	}
	note := func(objects *tally.Objects, problems []string) {
		if len(problems) > 0 {
			objects.Add(all.Ref(), strings.Join(problems, ", "))
		}
	}
	note(&a.pruned, f.pruned)
	note(&a.prunedStatus, f.prunedStatus)
	note(&a.invalid, f.invalid)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.unfit[view.GroupVersionKind().Version] = true
}

func (p *Plan) findingsOf(d *destination) plan.Findings {
	offer := "Export the objects and adapt them"
	if d.saved != nil && !p.options.WithCRDs {
		offer = "Add what the backed-up CRD had to today's: --with-crds"
	}
	about := func(objects *tally.Objects, severity plan.Severity, c plan.Code, format, otherwise string) plan.Findings {
		f := plan.Finding{Severity: severity, Code: c, Ref: d.ref(), Hint: offer}
		f.Summary = fmt.Sprintf(format, fmt.Sprintf("%d of %d objects", objects.Count(), d.counts.Created+d.counts.Overwritten))
		if otherwise != "" {
			f.Hint += fmt.Sprintf("\nOr %s: --allow %s=%s", otherwise, c, d.name)
			if permit.Covers(p.options.Allow, c, f.Ref) {
				f.Severity, f.Hint = plan.Accepted, ""
			}
		}
		return objects.Finding(f)
	}
	return slices.Concat(d.findings, p.volumeFindings(d),
		about(&d.unserved, plan.Error, code.RestoreNoKind, "%s were saved in a version that is not served", ""),
		about(&d.pruned, plan.Error, code.RestorePrunes, "would prune fields from %s", "restore them without those fields"),
		about(&d.prunedStatus, plan.Warning, code.RestorePrunes, "prunes status fields from %s", ""),
		about(&d.invalid, plan.Error, code.RestoreInvalid, "the server would refuse %s", "restore all that it takes"),
	)
}
