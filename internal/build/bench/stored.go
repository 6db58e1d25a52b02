//go:build unix

package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/finding/tally"
)

func (b *bench) stored(ctx context.Context) error {
	count := 5000 / b.shrink
	var bySize table
	for _, roundTrip := range b.roundTrips() {
		fmt.Fprintf(b.out, "\n%d objects, %s added to each round trip, median of %d\n", count, roundTrip, b.rounds)
		var byTool table
		for range b.rounds {
			err := b.inSandbox(ctx, roundTrip, func(p *plane) error {
				c, err := b.rewriteBlindly(ctx, p, count)
				byTool.add("blind rewrite", "migrate", c)
				return err
			})
			if err != nil {
				return err
			}
			costs, err := b.scanAndMigrate(ctx, roundTrip, count)
			if err != nil {
				return err
			}
			byTool.add("dunnage", "migrate", costs["migrate"])
			if roundTrip == 0 {
				addStored(&bySize, count, costs)
			}
		}
		if err := byTool.print(b.out); err != nil {
			return err
		}
	}
	fmt.Fprintln(b.out, "\nten times as many objects, once")
	costs, err := b.scanAndMigrate(ctx, 0, 10*count)
	if err != nil {
		return err
	}
	addStored(&bySize, 10*count, costs)
	return bySize.print(b.out)
}

func addStored(into *table, count int, costs map[string]cost) {
	for _, step := range []string{"scan", "migrate"} {
		into.add(fmt.Sprintf("%d objects", count), step, costs[step])
	}
}

// scanAndMigrate returns the cost of each of those two steps, in a new sandbox.
func (b *bench) scanAndMigrate(ctx context.Context, roundTrip time.Duration, count int) (map[string]cost, error) {
	costs := map[string]cost{}
	return costs, b.inSandbox(ctx, roundTrip, func(p *plane) error { return b.migrate(ctx, p, count, costs) })
}

// withUnmanaged installs a release of one CRD and its operator, and has someone else create custom resources.
func (b *bench) withUnmanaged(ctx context.Context, p *plane, count int) (workload, error) {
	w := operator()
	w.customResources = 0
	if err := p.take(ctx, b.ours(), w, applies()[:1], &table{}, "set-up"); err != nil {
		return w, err
	}
	return w, p.copies(ctx, "widgets", widget(w.group(0), w.namespace, "other"), 0, count)
}

// migrate plans to drop a field that no object sets, and then upgrades to a CRD without the version that they are stored in.
func (b *bench) migrate(ctx context.Context, p *plane, count int, costs map[string]cost) error {
	w, err := b.withUnmanaged(ctx, p, count)
	if err != nil {
		return err
	}
	group := w.group(0)
	for _, s := range []struct {
		name, version, shows string
		command              []string
	}{
		{"scan", "v1", fmt.Sprintf(`"count": %d`, count), []string{"plan", "-o", "json"}},
		{"migrate", "v2", "rewriting: ", []string{"apply", "--yes"}},
	} {
		if err := p.write("next.yaml", crd(group, version(s.version, true, sizeAlone))+w.rest("old")); err != nil {
			return err
		}
		c, printed, err := p.run(ctx, append(append([]string{b.dunnage}, s.command...), "app", "next.yaml", "-n", w.namespace))
		if err != nil {
			return err
		}
		if !strings.Contains(printed, s.shows) {
			return fmt.Errorf("the %s did not print %q:\n%s", s.name, s.shows, printed)
		}
		costs[s.name] = c
	}
	return p.verifyMigrated(ctx, w, count)
}

func (p *plane) verifyMigrated(ctx context.Context, w workload, count int) error {
	crd, err := p.CRD(ctx, "widgets."+w.group(0))
	if err != nil {
		return err
	}
	readable, err := p.widgets(ctx, w.group(0), "v2")
	if err != nil {
		return err
	}
	backups, err := backup.List(ctx, p.Cluster, w.namespace)
	if err != nil {
		return err
	}
	if len(crd.Spec.Versions) != 1 || readable != count || len(backups) != 1 || backups[0].Objects != count {
		return fmt.Errorf("after the migration of %d objects, %d can be read, the CRD has %d versions, and the backups are %+v",
			count, readable, len(crd.Spec.Versions), backups)
	}
	return nil
}

func (b *bench) rehearse(ctx context.Context) error {
	var costs table
	for _, times := range []int{1, 10} {
		err := b.inSandbox(ctx, 0, func(p *plane) error {
			count := times * 200 / b.shrink
			w, err := b.withUnmanaged(ctx, p, count)
			if err != nil {
				return err
			}
			if err := p.write("next.yaml", crd(w.group(0), version("v2", true, sizeAlone))+w.rest("new")); err != nil {
				return err
			}
			c, printed, err := p.run(ctx, []string{b.dunnage, "rehearse", "next.yaml", "--like-cluster", "--release", "app", "-n", w.namespace})
			intact := fmt.Sprintf("%d of %s of other users intact", count, tally.Of(count, "object"))
			if err == nil && !strings.Contains(printed, intact) {
				err = fmt.Errorf("the rehearsal did not print %q:\n%s", intact, printed)
			}
			costs.add(fmt.Sprintf("%d custom resources", count), "rehearse", c)
			return err
		})
		if err != nil {
			return err
		}
	}
	return costs.print(b.out)
}
