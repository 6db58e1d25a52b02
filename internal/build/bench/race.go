//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
)

func (b *bench) race(ctx context.Context) error {
	known := []workload{operator(), wide("medium", 4), wide("wide", 20)}
	workloads, err := choose("workload", strings.Split(b.workloads, ","), known, func(w workload) string { return w.name })
	if err != nil {
		return err
	}
	tools, err := choose("tool", strings.Split(b.tools, ","), b.installers(), func(t tool) string { return t.name })
	if err != nil {
		return err
	}
	tools = slices.DeleteFunc(tools, func(t tool) bool {
		_, err := exec.LookPath(t.program)
		if err != nil {
			fmt.Fprintf(b.out, "%s is not on PATH, and is left out\n", t.name)
		}
		return err != nil
	})
	if len(tools) == 0 {
		return errors.New("no tool is left")
	}
	for _, w := range workloads {
		fmt.Fprintf(b.out, "\n%s: %d objects, %s added to each round trip, median of %d\n", w.name, w.objects(), b.roundTrip, b.rounds)
		var costs table
		for range b.rounds {
			for _, t := range tools {
				if err := b.alone(ctx, b.roundTrip, t, w, applies(), &costs, t.name); err != nil {
					return err
				}
			}
		}
		if err := costs.print(b.out); err != nil {
			return err
		}
	}
	return nil
}
