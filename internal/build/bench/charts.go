//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// chartNamespace is where a published chart is installed.
const chartNamespace = "chart"

// chartVersions is the absolute paths of two versions of a chart.
type chartVersions struct{ old, next string }

// parseChartVersions reads "OLD,NEW".
func parseChartVersions(text string) (chartVersions, error) {
	paths := strings.Split(text, ",")
	if len(paths) != 2 {
		return chartVersions{}, errors.New("give two versions of a chart, as OLD,NEW")
	}
	for i, path := range paths {
		_, err := os.Stat(path)
		if err == nil {
			paths[i], err = filepath.Abs(path)
		}
		if err != nil {
			return chartVersions{}, err
		}
	}
	return chartVersions{paths[0], paths[1]}, nil
}

func (b *bench) addChart(text string) error {
	chart, err := parseChartVersions(text)
	b.charts = append(b.charts, chart)
	return err
}

// chosenCharts returns the charts of -chart, or else two of the corpus.
func (b *bench) chosenCharts() (charts []chartVersions, _ error) {
	if len(b.charts) > 0 {
		return b.charts, nil
	}
	folder := os.Getenv("DUNNAGE_CORPUS")
	if folder == "" {
		return nil, errors.New("name a chart with -chart OLD,NEW, or set DUNNAGE_CORPUS")
	}
	for _, chart := range [][3]string{{"kyverno", "v1.12.0", "v1.16.0"}, {"kube-prometheus-stack", "70.0.0", "88.5.3"}} {
		versions, err := parseChartVersions(filepath.Join(folder, chart[0], chart[1]) + "," + filepath.Join(folder, chart[0], chart[2]))
		if err != nil {
			return nil, fmt.Errorf("DUNNAGE_CORPUS: %w", err)
		}
		charts = append(charts, versions)
	}
	return charts, nil
}

// chartStep is the commands of one step. One with no name is not measured.
type chartStep struct {
	name     string
	commands [][]string
}

// chartSteps puts a tool's commands in order. The first run after the upgrade is not measured, as the cluster is still settling.
func chartSteps(render, install []string, upgrade ...[]string) []chartStep {
	again := upgrade[len(upgrade)-1:]
	return []chartStep{
		{"render", [][]string{render}}, {"install", [][]string{install}}, {"upgrade", upgrade}, {"", again}, {"unchanged", again},
	}
}

func (b *bench) dunnageSteps(chart chartVersions) []chartStep {
	apply := func(path string) []string {
		return []string{b.dunnage, "apply", "app", path, "-n", chartNamespace, "--yes"}
	}
	return chartSteps([]string{b.dunnage, "render", chart.next}, apply(chart.old), apply(chart.next))
}

// helmSteps applies the CRDs of crds/ with kubectl before an upgrade, as such charts tell their users to: Helm leaves them alone.
func helmSteps(ctx context.Context, chart chartVersions) ([]chartStep, error) {
	upgrade := func(path string) []string {
		return []string{"helm", "upgrade", "--install", "app", path, "-n", chartNamespace, "--create-namespace", "--wait"}
	}
	render := []string{"helm", "template", "app", chart.next, "--include-crds"}
	crds, err := exec.CommandContext(ctx, "helm", "show", "crds", chart.next).Output()
	if err != nil {
		return nil, fmt.Errorf("helm show crds: %w", err)
	}
	if strings.TrimSpace(string(crds)) == "" {
		return chartSteps(render, upgrade(chart.old), upgrade(chart.next)), nil
	}
	applyCRDs := []string{"sh", "-c", `helm show crds "$0" | kubectl apply --server-side --force-conflicts -f -`, chart.next}
	return chartSteps(render, upgrade(chart.old), applyCRDs, upgrade(chart.next)), nil
}

func (b *bench) publishedCharts(ctx context.Context) error {
	charts, err := b.chosenCharts()
	if err != nil {
		return err
	}
	for _, chart := range charts {
		helm, err := helmSteps(ctx, chart)
		if err != nil {
			return err
		}
		for _, roundTrip := range b.roundTrips() {
			fmt.Fprintf(b.out, "\n%s to %s, %s added to each round trip, median of %d\n", chart.old, chart.next, roundTrip, b.rounds)
			if err := b.raceOnChart(ctx, roundTrip, b.dunnageSteps(chart), helm); err != nil {
				return err
			}
		}
	}
	return nil
}

// roundTrips returns none, and the one that -rtt adds.
func (b *bench) roundTrips() []time.Duration { return slices.Compact([]time.Duration{0, b.roundTrip}) }

func (b *bench) raceOnChart(ctx context.Context, roundTrip time.Duration, dunnage, helm []chartStep) error {
	var costs table
	for range b.rounds {
		ours, err := b.takeChart(ctx, roundTrip, dunnage, &costs, "dunnage")
		if err != nil {
			return err
		}
		theirs, err := b.takeChart(ctx, roundTrip, helm, &costs, "helm")
		if err != nil {
			return err
		}
		if !slices.Equal(ours, theirs) {
			return fmt.Errorf("the tools have done different jobs: Dunnage has left %q, and Helm %q", ours, theirs)
		}
	}
	return costs.print(b.out)
}

// takeChart measures the steps in a new sandbox, and returns what was running after each.
func (b *bench) takeChart(ctx context.Context, roundTrip time.Duration, steps []chartStep, into *table, name string) ([]string, error) {
	var results []string
	err := b.inSandbox(ctx, roundTrip, func(p *plane) error {
		for _, s := range steps {
			c, _, err := p.run(ctx, s.commands...)
			if err != nil {
				return err
			}
			running, err := p.readyImages(ctx)
			if err != nil {
				return fmt.Errorf("%s, %s: %w", name, s.name, err)
			}
			if s.name != "" {
				into.add(name, s.name, c)
				results = append(results, s.name+": "+strings.Join(running, ", "))
			}
		}
		return nil
	})
	return results, err
}

// readyImages names the chart's Deployments, each with its images. It fails if one is not ready.
func (p *plane) readyImages(ctx context.Context) (running []string, _ error) {
	deployments, err := p.Core.AppsV1().Deployments(chartNamespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, deployment := range deployments.Items {
		if deployment.Status.ReadyReplicas < *deployment.Spec.Replicas {
			return nil, fmt.Errorf("the Deployment %s is not ready", deployment.Name)
		}
		for _, container := range deployment.Spec.Template.Spec.Containers {
			running = append(running, deployment.Name+" "+container.Image)
		}
	}
	return running, nil
}
