//go:build unix

// Command bench measures the dunnage binary as a user runs it: a process of its
// own, against a sandbox. docs/explanation/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	fixtureoperator "dunnage.dev/dunnage/internal/test/fixture/operator"
)

// bench has the settings of one invocation.
type bench struct {
	out              io.Writer
	dunnage          string
	rounds, shrink   int
	roundTrip        time.Duration
	workloads, tools string
	charts           []chartVersions
}

type benchmark struct {
	name, about string
	run         func(*bench, context.Context) error
}

func benchmarks() []benchmark {
	return []benchmark{
		{"race", "Dunnage beside kubectl and Helm", (*bench).race},
		{"charts", "published charts, beside Helm", (*bench).publishedCharts},
		{"size", "a release, and one ten times as large", (*bench).size},
		{"stack", "a stack of releases, and one of ten times as many", (*bench).stack},
		{"stored", "scanning and migrating stored objects, and ten times as many", (*bench).stored},
		{"crowd", "a small release in an empty cluster, and in a crowded one", (*bench).crowd},
		{"rehearse", "a rehearsal on a copy of a cluster", (*bench).rehearse},
		{"pull", "a small rehearsal, simulated and with its image from the cache", (*bench).pull},
	}
}

func main() {
	fixtureoperator.Child()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) (err error) {
	b := &bench{out: out}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.StringVar(&b.dunnage, "dunnage", "bin/dunnage", "the `binary` to measure")
	flags.IntVar(&b.rounds, "rounds", 3, "race, charts, stored, crowd, pull: the `number` of rounds that a median is taken of")
	flags.IntVar(&b.shrink, "shrink", 1, "size, stack, stored, crowd, rehearse: divide the numbers of objects by this `factor`, up to 20")
	flags.DurationVar(&b.roundTrip, "rtt", 30*time.Millisecond, "race, charts, stored: the round trip `time` to add")
	flags.StringVar(&b.workloads, "workloads", "operator,medium", "race: a `list` of operator, medium and wide")
	flags.StringVar(&b.tools, "tools", "dunnage,kubectl,helm", "race: a `list` of tools; a peer that is not on PATH is left out")
	flags.Func("chart", "charts: two versions of a chart, as `OLD,NEW`; repeatable (default: those in DUNNAGE_CORPUS)", b.addChart)
	flags.Usage = func() {
		fmt.Fprintln(flags.Output(), "usage: bench [FLAG...] [BENCHMARK...]")
		for _, m := range benchmarks() {
			fmt.Fprintf(flags.Output(), "  %-9s %s\n", m.name, m.about)
		}
		flags.PrintDefaults()
	}
	if err := flags.Parse(args); err != nil {
		return err
	}
	if b.rounds < 1 || b.shrink < 1 || b.shrink > 20 || b.roundTrip < 0 {
		return errors.New("-rounds must be 1 or more, -shrink from 1 to 20, and -rtt 0 or more")
	}
	names := flags.Args()
	if len(names) == 0 {
		names = []string{"race"}
		if len(b.charts) > 0 || os.Getenv("DUNNAGE_CORPUS") != "" {
			names = append(names, "charts")
		}
	}
	chosen, err := choose("benchmark", names, benchmarks(), func(m benchmark) string { return m.name })
	if err != nil {
		return err
	}
	if b.dunnage, err = exec.LookPath(b.dunnage); err != nil {
		return err
	}
	if b.dunnage, err = filepath.Abs(b.dunnage); err != nil {
		return err
	}
	for _, m := range chosen {
		start := time.Now()
		fmt.Fprintf(out, "%s: %s\n", m.name, m.about)
		if err := m.run(b, ctx); err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
		fmt.Fprintf(out, "%s took %s, set-up included\n\n", m.name, time.Since(start).Round(time.Second))
	}
	return nil
}

// choose returns the named items, in the order of the names.
func choose[T any](noun string, names []string, all []T, nameOf func(T) string) (chosen []T, _ error) {
	known := make([]string, len(all))
	for i, item := range all {
		known[i] = nameOf(item)
	}
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, fmt.Errorf("there is no %s %q: use %s", noun, name, strings.Join(known, ", "))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}
