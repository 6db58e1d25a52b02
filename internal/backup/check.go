package backup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/crd/stream"
	"dunnage.dev/dunnage/internal/crd/writer"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/permit"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

// Options say how far a restore may go.
type Options struct {
	// WithCRDs creates a missing CRD as it was backed up, and widens one that
	// would prune or refuse the objects.
	WithCRDs bool
	// Overwrite replaces the objects that exist, after a backup of them.
	Overwrite bool
	// Allow accepts restore-prunes or restore-invalid on a CRD, and volume-data on a StatefulSet.
	Allow []plan.Permit
}

// CRDChange is what a restore does to a CRD. It is empty if nothing.
type CRDChange string

// The changes to a CRD.
const (
	CreateCRD CRDChange = "create"
	WidenCRD  CRDChange = "widen"
)

// Counts says what becomes of objects.
type Counts struct {
	Created     int `json:"created"`
	Overwritten int `json:"overwritten"`
	// Skipped are those that exist and are left as they are.
	Skipped int `json:"skipped"`
}

// KindPlan is what a restore will do with one kind.
type KindPlan struct {
	Name string    `json:"name"`
	CRD  CRDChange `json:"crd,omitempty"`
	Counts
}

// Plan is what a restore will do.
type Plan struct {
	Kinds []KindPlan `json:"kinds"`
	// Namespaces are missing, and will be created.
	Namespaces []string      `json:"namespaces,omitempty"`
	Findings   plan.Findings `json:"findings,omitempty"`

	cluster      *kube.Cluster
	backup       *Backup
	options      Options
	destinations map[string]*destination

	mu sync.Mutex
	// missing says for each namespace of the backup whether it is missing.
	missing map[string]bool
}

// Writes reports whether the restore would change anything.
func (p *Plan) Writes() bool {
	return slices.ContainsFunc(p.Kinds, func(k KindPlan) bool { return k.CRD != "" || k.Created+k.Overwritten > 0 })
}

// census is what one pass of the check found of one kind.
type census struct {
	unserved, pruned, prunedStatus, invalid tally.Objects

	mu     sync.Mutex
	counts Counts
	// unfit are the versions of the objects that the CRD does not take whole.
	unfit     map[string]bool
	overwrite map[bundle.Ref]bool
	// deletedClaims has the PersistentVolumeClaims that go when each StatefulSet is overwritten.
	deletedClaims map[bundle.Ref][]bundle.Ref
}

// Check works out a restore, and writes nothing.
func Check(ctx context.Context, c *kube.Cluster, b *Backup, options Options) (*Plan, error) {
	p := &Plan{Kinds: []KindPlan{}, cluster: c, backup: b, options: options, destinations: map[string]*destination{}, missing: map[string]bool{}}
	if err := p.survey(ctx); err != nil {
		return nil, err
	}
	widened := false
	for _, d := range p.destinations {
		if options.WithCRDs && d.crd != nil && len(d.unfit) > 0 {
			if err := d.widen(slices.Sorted(maps.Keys(d.unfit))); err != nil {
				return nil, err
			}
			widened = true
		}
	}
	if widened {
		if err := p.survey(ctx); err != nil {
			return nil, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.destinations)) {
		d := p.destinations[name]
		p.Kinds = append(p.Kinds, KindPlan{Name: name, CRD: d.change, Counts: d.counts})
		p.Findings = append(p.Findings, p.findingsOf(d)...)
	}
	if omission := b.Omission(); omission != nil {
		p.Findings = append(p.Findings, plan.Finding{
			Severity: plan.Warning, Code: code.BackupIncomplete, Summary: omission.Error(),
			Hint: "The other objects are restored. Only a user who can read that key can restore these",
		})
	}
	maps.DeleteFunc(p.missing, func(_ string, missing bool) bool { return !missing })
	p.Namespaces = slices.Sorted(maps.Keys(p.missing))
	return p, nil
}

func (p *Plan) survey(ctx context.Context) error {
	for _, d := range p.destinations {
		d.census = newCensus()
	}
	return p.each(ctx, p.examine)
}

func newCensus() *census {
	return &census{unfit: map[string]bool{}, overwrite: map[bundle.Ref]bool{}, deletedClaims: map[bundle.Ref][]bundle.Ref{}}
}

// each calls fn, side by side, for every object whose kind has a place in the cluster.
func (p *Plan) each(ctx context.Context, fn func(context.Context, *destination, Views) error) error {
	return stream.FanOut(ctx, stream.WriteWidth, func(ctx context.Context, workers *stream.Workers) error {
		var current *destination
		_, err := p.backup.Visit(ctx, Visitor{
			Section: func(s *Section) (err error) {
				current, err = p.destinationOf(ctx, s)
				return err
			},
			Object: func(all Views) error {
				d := current
				if len(d.kind.Versions) == 0 {
					return nil
				}
				workers.Go(func() error {
					if err := fn(ctx, d, all); err != nil {
						return fmt.Errorf("%s: %w", all.Ref(), err)
					}
					return nil
				})
				return nil
			},
		})
		return err
	})
}

func (p *Plan) destinationOf(ctx context.Context, s *Section) (*destination, error) {
	if d := p.destinations[s.Name]; d != nil {
		return d, nil
	}
	d, err := p.locate(ctx, s)
	if err == nil {
		d.census, p.destinations[s.Name] = newCensus(), d
	}
	return d, err
}

func (p *Plan) examine(ctx context.Context, d *destination, all Views) error {
	ref := all.Ref()
	live, err := d.existing(ctx, ref)
	if err != nil {
		return err
	}
	exists := live != nil && (!p.unfinished(live) || p.options.Overwrite)
	if d.count(ref, exists, p.options.Overwrite); exists && !p.options.Overwrite {
		return nil
	}
	homeless, err := p.lacksNamespace(ctx, ref.Namespace)
	if err != nil {
		return err
	}
	f, err := d.choose(ctx, all)
	if err != nil {
		return err
	}
	if exists {
		d.noteDeletedClaims(all[0], live)
	}
	if !f.whole() {
		d.note(all, f)
		return nil
	}
	if homeless || d.change != "" || live != nil && !exists && live.GetDeletionTimestamp() == nil {
		return nil // The server could not judge it yet, or has taken it already.
	}
	_, err = p.put(ctx, d, f, live, true)
	if loss, ok := errors.AsType[*writer.LossError](err); ok {
		d.pruned.Add(ref, strings.Join(loss.Fields, ", "))
	} else if kube.Inadmissible(err) || kube.WebhookDown(err) {
		d.invalid.Add(ref, redact.About(f.object).Text(err.Error()))
	} else if err != nil && !raced(err) {
		return err
	}
	return nil
}

func (p *Plan) lacksNamespace(ctx context.Context, name string) (missing bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	missing, known := p.missing[name]
	if !known && name != "" {
		missing, err = p.cluster.NamespaceMissing(ctx, name)
		p.missing[name] = missing
	}
	return missing, err
}

func (c *census) count(ref bundle.Ref, exists, overwrite bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case !exists:
		c.counts.Created++
	case overwrite:
		c.counts.Overwritten++
		c.overwrite[ref] = true
	default:
		c.counts.Skipped++
	}
}

func (c *census) note(all Views, f fit) {
	view := f.object
	if view == nil {
		view = all[0]
		c.unserved.Add(all.Ref(), view.GetAPIVersion())
	}
	for objects, lines := range map[*tally.Objects][]string{&c.pruned: f.pruned, &c.prunedStatus: f.prunedStatus, &c.invalid: f.invalid} {
		if len(lines) > 0 {
			objects.Add(all.Ref(), strings.Join(lines, ", "))
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unfit[view.GroupVersionKind().Version] = true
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
