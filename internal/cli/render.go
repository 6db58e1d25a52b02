package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/command/show"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/printable"
	"dunnage.dev/dunnage/plan"
)

func (a *app) renderCommand() *cobra.Command {
	var sources sourceFlags
	var scopes scopeFlags
	var templates []string
	format := choice{value: "yaml"}
	cmd := &cobra.Command{
		Use:   "render SOURCE...",
		Short: "Print a bundle's objects in order",
		Long: `Print a bundle's objects in an order in which they can be applied, with lists
flattened and identical duplicates merged. Secrets are printed with their values.

` + sourceHelp,
		Example: `  dunnage render ./deploy > install.yaml
  dunnage render ./chart -f values.yaml --release shop -n shop --only crds -o json
  dunnage render ./chart -s templates/monitor.yaml -a monitoring.coreos.com/v1`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			scope, err := scopes.scope()
			if err == nil {
				err = checkRelease(sources.options.Release, sources.options.Namespace)
			}
			if err != nil {
				return err
			}
			b, err := a.load(cmd.Context(), args, sources.options)
			if err != nil {
				return err
			}
			return a.render(b, sources.options.Namespace, scope, templates, format.value)
		},
	}
	bindObjectsFormat(cmd, &format)
	scopes.bind(cmd)
	sources.bind(cmd)
	cmd.Flags().StringVar(&sources.options.Release, "release", meta.UnnamedRelease, "`name` of the release, for a chart")
	cmd.Flags().StringVar(&sources.options.KubeVersion, "kube-version", "", "Kubernetes `version` that a chart sees, such as 1.34.0")
	cmd.Flags().StringSliceVarP(&sources.options.Chart.APIVersions, "api-versions", "a", nil,
		"`API` that a chart sees beside Kubernetes' own, as GROUP/VERSION or GROUP/VERSION/KIND; repeatable")
	cmd.Flags().StringArrayVarP(&templates, "show-only", "s", nil,
		"print only the objects of this `template` of a chart, which may be a pattern or a test; repeatable")
	cmd.Flags().StringVarP(&sources.options.Namespace, "namespace", "n", "default",
		"`namespace` of the release; it is not written into objects that name none")
	return cmd
}

func (a *app) render(b *bundle.Bundle, namespace string, scope dunnage.Scope, templates []string, format string) error {
	objects, findings := planner.Render(b, namespace)
	if err := a.showFindings(findings); err != nil {
		return err
	}
	if len(templates) > 0 {
		selected, err := show.FromTemplates(b, objects, templates)
		if err != nil {
			return err
		}
		objects = selected
	}
	objects = slices.DeleteFunc(objects, func(o bundle.Object) bool {
		if meta.IsCRD(o.Ref()) {
			return scope == dunnage.SkipCRDs
		}
		return scope == dunnage.OnlyCRDs
	})
	return a.printObjects(objects, format)
}

// showFindings is for a command whose stdout has no place for findings. It prints them, or returns them as a refusal.
func (a *app) showFindings(findings plan.Findings) error {
	if findings.Refused() {
		return exit(exitRefused, findings, refusal(findings))
	}
	a.progress.End()
	a.progress.Print(report.Failure{Findings: slices.Concat(a.warnings, findings)})
	a.warnings = nil
	return nil
}

func bindObjectsFormat(cmd *cobra.Command, format *choice) {
	format.bind(cmd, "output", "o", "a stream of YAML documents, or one v1 List in JSON", "yaml", "json")
}

func (a *app) printObjects(objects []bundle.Object, format string) error {
	if format == "json" {
		return report.List(a.Out, objects)
	}
	return printable.YAML(a.Out, objects)
}
