// Package restore writes the objects of a backup to a cluster. Check works out what that would do, and Run does it.
package restore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/crd/stream"
	"dunnage.dev/dunnage/internal/crd/writer"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/finding/code"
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

// Plan is what a restore will do, with all that Run needs to do it.
type Plan struct {
	plan.RestorePlan

	cluster      *kube.Cluster
	archive      *backup.Backup
	options      Options
	destinations map[string]*destination

	mu sync.Mutex
	// missing says for each namespace of the backup whether it is missing.
	missing map[string]bool
}

// Check works out a restore, and writes nothing.
func Check(ctx context.Context, c *kube.Cluster, b *backup.Backup, options Options) (*Plan, error) {
	p := &Plan{cluster: c, archive: b, options: options, destinations: map[string]*destination{}, missing: map[string]bool{}}
	p.Kinds = []plan.RestoreKind{}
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
		p.Kinds = append(p.Kinds, plan.RestoreKind{Name: name, CRD: d.change, RestoreCounts: d.counts})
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

// survey examines every object of the backup, and replaces what an earlier survey has found.
func (p *Plan) survey(ctx context.Context) error {
	for _, d := range p.destinations {
		d.assessment = newAssessment()
	}
	return p.each(ctx, p.examine)
}

// objectFunc does something with one object of the backup.
type objectFunc func(context.Context, *destination, backup.Views) error

// each calls fn, concurrently, for every object of a kind that the cluster serves or will serve.
func (p *Plan) each(ctx context.Context, fn objectFunc) error {
	return stream.FanOut(ctx, stream.WriteWidth, func(ctx context.Context, workers *stream.Workers) error {
		var current *destination
		_, err := p.archive.Visit(ctx, backup.Visitor{
			Section: func(s *backup.Section) (err error) {
				current, err = p.destinationOf(ctx, s)
				return err
			},
			Object: func(all backup.Views) error {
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

func (p *Plan) destinationOf(ctx context.Context, s *backup.Section) (*destination, error) {
	if d := p.destinations[s.Name]; d != nil {
		return d, nil
	}
	d, err := p.locate(ctx, s)
	if err == nil {
		d.assessment = newAssessment()
		p.destinations[s.Name] = d
	}
	return d, err
}

// examine finds out what the restore would do with one object, and whether the server would take it whole.
func (p *Plan) examine(ctx context.Context, d *destination, all backup.Views) error {
	ref := all.Ref()
	live, err := d.existing(ctx, ref)
	if err != nil {
		return err
	}
	overwrites := live != nil && p.options.Overwrite
	// An object that an earlier restore has begun counts as created, unless it is overwritten anyway.
	resumes := live != nil && !overwrites && p.unfinished(live)
	switch {
	case overwrites:
		d.countOverwritten(ref, impact.ObjectOf(d.kind, live))
	case live == nil, resumes:
		d.countCreated()
	default:
		d.countSkipped()
		return nil
	}
	lacksNamespace, err := p.lacksNamespace(ctx, ref.Namespace)
	if err != nil {
		return err
	}
	f, err := d.choose(ctx, all)
	if err != nil {
		return err
	}
	if overwrites {
		d.noteDeletedPVCs(all[0], live)
	}
	switch {
	case !f.whole():
		d.noteUnfit(all, f)
		return nil
	case lacksNamespace, d.change != "":
		return nil // A dry run needs the namespace and the CRD that the restore has yet to write.
	case resumes && live.GetDeletionTimestamp() == nil:
		return nil // The server has accepted the object already.
	}
	_, err = p.put(ctx, d, f, live, true)
	loss, isLoss := errors.AsType[*writer.LossError](err)
	switch {
	case isLoss:
		d.pruned.Add(ref, strings.Join(loss.Fields, ", "))
	case kube.Inadmissible(err), kube.WebhookDown(err):
		d.invalid.Add(ref, redact.About(f.object).Text(err.Error()))
	case !raced(err):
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
