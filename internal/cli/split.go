package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/spf13/cobra"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/command/split"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/form"
	"dunnage.dev/dunnage/plan"
	"dunnage.dev/dunnage/source"
)

// splitFlags are the flags of split.
type splitFlags struct {
	sources                               sourceFlags
	to, fluxSource, chartVersion          string
	check, flux, chart, helmCRDs, noHooks bool
}

func (a *app) splitCommand() *cobra.Command {
	var f splitFlags
	cmd := &cobra.Command{
		Use:   "split SOURCE...",
		Short: "Write a bundle as crds/ and manifests/, for other installers",
		Long: `Write a bundle's CRDs to DIR/crds and all else to DIR/manifests, with a file for
each object and a kustomization.yaml in each folder. The same source gives the
same bytes. A file that split did not write is never changed or removed.

` + sourceHelp,
		Example: `  dunnage split ./chart -f values.yaml --release shop -n shop --to deploy --flux
  dunnage split ./config/default --to deploy --check
  dunnage split ./umbrella --helm-crds`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.validate(cmd, args); err != nil {
				return err
			}
			if !isTerminal(a.In) || !f.sources.readStdin(args) {
				a.progress.Begin("Loading", 0)
			}
			stdin := replayed(a.In)
			load := func(ctx context.Context, set []string) (*bundle.Bundle, plan.Findings, error) {
				options := f.sources.options
				options.Stdin, options.Chart.Set = stdin(), slices.Concat(options.Chart.Set, set)
				return source.Load(ctx, args, options)
			}
			if f.helmCRDs {
				return a.liftCRDs(cmd.Context(), &f, args[0], load)
			}
			return a.split(cmd, &f, args, load)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.to, "to", "", "`folder` to write to")
	flags.BoolVar(&f.check, "check", false, "write nothing, and fail if a file is not up to date")
	flags.BoolVar(&f.flux, "flux", false, "add flux.yaml, with a Flux Kustomization for each folder")
	flags.StringVar(&f.fluxSource, "flux-source", "GitRepository/flux-system", "the `Kind/name` that Flux gets the folder from")
	flags.BoolVar(&f.chart, "chart", false, "add chart/, a Helm chart of the CRDs alone")
	flags.StringVar(&f.chartVersion, "chart-version", "0.1.0", "the `version` of the chart that --chart adds")
	flags.BoolVar(&f.helmCRDs, "helm-crds", false, "write only the CRDs of a chart's templates into its own crds/")
	flags.BoolVar(&f.noHooks, "no-hooks", false, "leave out Helm's install hooks too")
	flags.StringVar(&f.sources.options.Release, "release", meta.UnnamedRelease,
		"`name` of the release, for a chart; if given, also of what --flux and --chart add, which is otherwise \"bundle\"")
	flags.StringVar(&f.sources.options.KubeVersion, "kube-version", "", "Kubernetes `version` that a chart sees, such as 1.34.0")
	flags.StringVarP(&f.sources.options.Namespace, "namespace", "n", "default",
		"`namespace` of the release; if given, it is written into objects that name none")
	f.sources.bind(cmd)
	a.bindOutput(cmd)
	return cmd
}

func (f *splitFlags) validate(cmd *cobra.Command, locations []string) error {
	given := cmd.Flags().Changed
	for _, name := range []string{"to", "flux", "chart", "no-hooks"} {
		if f.helmCRDs && given(name) {
			return usagef("--helm-crds writes only into the chart, and takes no --%s", name)
		}
	}
	kind, name, _ := strings.Cut(f.fluxSource, "/")
	_, badVersion := semver.StrictNewVersion(strings.TrimPrefix(f.chartVersion, "v"))
	found, dir := form.Of(folder.Local(locations[0]))
	isOneChartFolder := len(locations) == 1 && found == form.Chart && dir.IsDir()
	switch {
	case f.helmCRDs && !isOneChartFolder:
		return usagef("--helm-crds needs one SOURCE, the folder of a chart")
	case !f.helmCRDs && f.to == "":
		return usagef("--to is missing: name the folder to write to")
	case given("flux-source") && !f.flux:
		return usagef("--flux-source needs --flux")
	case given("chart-version") && !f.chart:
		return usagef("--chart-version needs --chart")
	case name == "" || !slices.Contains([]string{"GitRepository", "OCIRepository", "Bucket", "ExternalArtifact"}, kind):
		return usagef("--flux-source: want GitRepository/NAME, OCIRepository/NAME, Bucket/NAME or ExternalArtifact/NAME")
	case badVersion != nil:
		return usagef("--chart-version: %q is not a version such as 1.4.0", f.chartVersion)
	}
	return checkRelease(f.sources.options.Release, f.sources.options.Namespace)
}

func (f *splitFlags) layout(cmd *cobra.Command) (options split.Options, err error) {
	options = split.Options{Name: "bundle", Namespace: f.sources.options.Namespace, NoHooks: f.noHooks}
	// Flux has no default namespace to fall back on.
	options.WriteNamespace = f.flux || cmd.Flags().Changed("namespace")
	if cmd.Flags().Changed("release") {
		options.Name = f.sources.options.Release
	}
	if f.chart {
		options.ChartVersion = f.chartVersion
	}
	if f.flux {
		options.Flux = &split.Flux{}
		options.Flux.SourceKind, options.Flux.SourceName, _ = strings.Cut(f.fluxSource, "/")
		options.Flux.Path, err = split.RepositoryPath(f.to)
	}
	return options, err
}

func (a *app) split(cmd *cobra.Command, f *splitFlags, locations []string, load split.Loader) error {
	options, err := f.layout(cmd)
	if err != nil {
		return err
	}
	to, err := split.Open(f.to)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(locations, to.Overlaps); i >= 0 {
		return usagef("the source %s and the folder %s overlap, so the next run would read what this one writes; choose a folder outside it",
			locations[i], f.to)
	}
	tree, findings, err := split.Build(cmd.Context(), load, options)
	if err != nil {
		return err
	}
	return a.writeSplit(f, to, tree, split.Result{Findings: findings})
}

func (a *app) liftCRDs(ctx context.Context, f *splitFlags, location string, load split.Loader) error {
	_, dir := form.Of(folder.Local(location))
	chart, err := split.OpenChart(dir.Disk)
	if err != nil {
		return err
	}
	lifted, err := split.Lift(ctx, chart, f.sources.options.Namespace, load)
	if err != nil {
		return err
	}
	return a.writeSplit(f, chart, lifted.Tree, split.Result{Findings: lifted.Findings, Values: lifted.Values})
}

func (a *app) writeSplit(f *splitFlags, to *split.Folder, tree split.Tree, result split.Result) error {
	d := report.Split{Result: result}
	d.Folder, d.Files, d.Findings = to.Path, []split.FileStatus{}, append(plan.Findings{}, d.Findings...)
	if !d.Findings.Refused() {
		files, obstacles := to.Compare(tree)
		d.Findings = append(d.Findings, obstacles...)
		if len(obstacles) == 0 {
			d.Files = append(d.Files, files...)
		}
	}
	switch {
	case d.Findings.Refused():
		d.Error = refusal(d.Findings)
	case f.check && d.Differing() > 0:
		d.Error = fmt.Sprintf("%s is out of date in %s; run the same command without --check", to.Path, tally.Of(d.Differing(), "file"))
	case !f.check:
		if err := to.Write(tree, d.Files); err != nil {
			return exit(exitStopped, nil, err.Error()+"\n"+runAgain)
		}
		d.Written = true
	}
	if err := a.print(d); err != nil || d.Error == "" {
		return err
	}
	return exit(exitRefused, nil, d.Error)
}
