//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// crowded is the namespace of the unrelated ConfigMaps.
const crowded = "crowded"

func (b *bench) crowd(ctx context.Context) error {
	crds, configMaps := 1000/b.shrink, 50000/b.shrink
	// Enough ConfigMaps that Dunnage lists them, rather than get each one.
	w := operator()
	w.configMaps = 12
	fmt.Fprintf(b.out, "%d objects, among %d CRDs and %d unrelated ConfigMaps, median of %d\n", w.objects(), crds, configMaps, b.rounds)
	var costs table
	err := b.inSandbox(ctx, 0, func(p *plane) error {
		measure := func(name, namespace string) error {
			w.namespace = namespace
			err := p.addNamespace(ctx, namespace)
			for round := 0; round < b.rounds && err == nil; round++ {
				err = p.take(ctx, b.ours(), w, lifecycle(), &costs, name)
			}
			for round := 0; round < b.rounds && err == nil; round++ {
				err = b.pruneAndDropVersion(ctx, p, w, &costs, name)
			}
			for round := 0; round < b.rounds && err == nil; round++ {
				err = b.examine(ctx, p, &costs, name)
			}
			return err
		}
		if err := measure("empty cluster", "empty"); err != nil {
			return err
		}
		if err := p.fill(ctx, crds, configMaps); err != nil {
			return fmt.Errorf("fill the cluster: %w", err)
		}
		if err := measure("crowded cluster", "apart"); err != nil {
			return err
		}
		return measure("crowded namespace", crowded)
	})
	if err != nil {
		return err
	}
	return costs.print(b.out)
}

// pruneAndDropVersion measures two upgrades that search the namespace: for what is deleted with a ConfigMap,
// and for the owner references that name a version. Then it plans to delete the
// release, which searches the cluster once, and deletes it.
func (b *bench) pruneAndDropVersion(ctx context.Context, p *plane, w workload, costs *table, name string) error {
	pruned := w
	pruned.beta = true
	before := pruned
	before.configMaps++
	return errors.Join(
		p.take(ctx, b.ours(), before, applies()[:1], &table{}, "set-up"),
		p.take(ctx, b.ours(), pruned, []step{{"prune an object", "old"}}, costs, name),
		p.take(ctx, b.ours(), w, []step{{"drop a version", "old"}}, costs, name),
		b.planDelete(ctx, p, w, costs, name),
		p.take(ctx, b.ours(), w, []step{{"delete", ""}}, &table{}, "clean-up"))
}

func (b *bench) planDelete(ctx context.Context, p *plane, w workload, costs *table, name string) error {
	c, _, err := p.run(ctx, []string{b.dunnage, "delete", "app", "-n", w.namespace, "--crds", "--dry-run"})
	if err != nil {
		return fmt.Errorf("%s, plan a delete: %w", name, err)
	}
	costs.add(name, "plan a delete", c)
	return nil
}

// examine measures doctor, which lists every kind in the cluster.
func (b *bench) examine(ctx context.Context, p *plane, costs *table, name string) error {
	c, printed, err := p.run(ctx, []string{b.dunnage, "doctor"})
	if err != nil {
		return fmt.Errorf("%s, doctor: %w", name, err)
	}
	if strings.Contains(printed, "unchecked[") {
		return fmt.Errorf("%s: doctor has not read everything:\n%s", name, printed)
	}
	costs.add(name, "doctor", c)
	return nil
}

// fill adds CRDs in groups of ten, as providers ship them, and returns once the sandbox's
// garbage collector watches them all. Until then the server is busy with them.
func (p *plane) fill(ctx context.Context, crds, configMaps int) error {
	err := inParallel(ctx, 0, crds, func(i int) error {
		return p.apply(ctx, "customresourcedefinitions", fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
			metadata: {name: thing%[1]ds.p%[2]d.example.org},
			spec: {group: p%[2]d.example.org, scope: Namespaced, names: {kind: Thing%[1]d, plural: thing%[1]ds}, versions: [%[3]s]}}`,
			i%10, i/10, version("v1", true, sizeAndColour)))
	})
	if err != nil {
		return err
	}
	if err := p.addNamespace(ctx, crowded); err != nil {
		return err
	}
	if err := p.copies(ctx, "configmaps", configMap(crowded, "other", "theirs"), 0, configMaps); err != nil {
		return err
	}
	watched := regexp.MustCompile(`apiserver_longrunning_requests\{.*group="p\d+\.example\.org".*verb="WATCH".*\} [1-9]`)
	return wait.PollUntilContextTimeout(ctx, 10*time.Second, 20*time.Minute, true, func(ctx context.Context) (bool, error) {
		metrics, err := p.page(ctx, "/metrics")
		return len(watched.FindAll(metrics, -1)) >= crds, err
	})
}
