//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// tool is an installer, in the form that suits it.
type tool struct {
	name, program string
	// apply writes the workload's files, and returns the commands that install or upgrade it and wait until it is ready.
	apply func(t tool, p *plane, w workload, mark string) ([][]string, error)
}

func (b *bench) ours() tool { return tool{"dunnage", b.dunnage, withDunnage} }

func (b *bench) installers() []tool {
	return []tool{b.ours(), {"kubectl", "kubectl", withKubectl}, {"helm", "helm", withHelm}}
}

func withDunnage(t tool, p *plane, w workload, mark string) ([][]string, error) {
	return [][]string{{t.program, "apply", "app", "all.yaml", "-n", w.namespace, "--yes"}}, p.write("all.yaml", w.definitions()+w.rest(mark))
}

func withKubectl(t tool, p *plane, w workload, mark string) ([][]string, error) {
	commands := [][]string{
		{t.program, "apply", "--server-side", "-f", "crds.yaml"},
		{t.program, "wait", "--for=condition=Established", "-f", "crds.yaml"},
		{t.program, "apply", "--server-side", "-f", "rest.yaml"},
	}
	if w.operator {
		commands = append(commands, []string{t.program, "rollout", "status", "deployment/operator", "-n", w.namespace})
	}
	return commands, errors.Join(p.write("crds.yaml", w.definitions()), p.write("rest.yaml", w.rest(mark)))
}

func withHelm(t tool, p *plane, w workload, mark string) ([][]string, error) {
	return [][]string{{t.program, "upgrade", "--install", "app", "./chart", "-n", w.namespace, "--wait"}}, errors.Join(
		p.write("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}"),
		p.write("chart/crds/all.yaml", w.definitions()), p.write("chart/templates/all.yaml", w.rest(mark)))
}

// step applies the workload with a mark. An empty mark deletes the workload and its CRDs, which only Dunnage is asked to do.
type step struct{ name, mark string }

func applies() []step   { return []step{{"install", "old"}, {"no-op", "old"}, {"change", "new"}} }
func lifecycle() []step { return append(applies(), step{"delete", ""}) }

// take measures the steps into a table, and checks the cluster after each.
func (p *plane) take(ctx context.Context, t tool, w workload, steps []step, into *table, name string) (err error) {
	for _, s := range steps {
		commands := [][]string{{t.program, "delete", "app", "-n", w.namespace, "--crds", "--yes"}}
		if s.mark != "" {
			if commands, err = t.apply(t, p, w, s.mark); err != nil {
				return err
			}
		}
		c, _, err := p.run(ctx, commands...)
		if err == nil {
			err = p.verify(ctx, w, s.mark)
		}
		if err != nil {
			return fmt.Errorf("%s, %s: %w", name, s.name, err)
		}
		into.add(name, s.name, c)
	}
	return nil
}

// alone takes the steps in a sandbox that nothing else has used.
func (b *bench) alone(ctx context.Context, roundTrip time.Duration, t tool, w workload, steps []step, into *table, name string) error {
	return b.inSandbox(ctx, roundTrip, func(p *plane) error {
		if err := p.addNamespace(ctx, w.namespace); err != nil {
			return err
		}
		return p.take(ctx, t, w, steps, into, name)
	})
}
