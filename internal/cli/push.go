package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/publish"
	"dunnage.dev/dunnage/plan"
)

// pushed is the JSON of push.
type pushed struct {
	*publish.Result
	Findings plan.Findings `json:"findings,omitempty"`
}

func (a *app) pushCommand() *cobra.Command {
	var route fetch.Route
	cmd := &cobra.Command{
		Use:   "push SOURCE oci://REF",
		Short: "Publish a bundle to an OCI registry",
		Long: `Publish a source on disk, or - for stdin, to an OCI registry, with Docker's or
Helm's login, and print its location with its digest. A chart stays a chart,
and gets its version as the tag if there is none. A kustomization is built.`,
		Example: `  dunnage push ./deploy oci://registry.example.com/shop:1.4.0
  dunnage push ./chart oci://registry.example.com/charts/shop`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] != "-" || !isTerminal(a.In) {
				a.progress.Begin("Pushing", 0)
			}
			result, findings, err := publish.Push(cmd.Context(), route, args[0], args[1], a.In)
			a.progress.End()
			if err != nil {
				a.warnings = findings
				return err
			}
			if findings.Refused() {
				return exit(exitRefused, findings, refusal(findings)+"\nNothing was pushed.")
			}
			if a.json() {
				a.reported = true
				return report.JSON(a.Out, pushed{result, findings})
			}
			a.progress.Print(report.Failure{Findings: findings})
			return a.write(fmt.Sprintf("%s@%s\n", result.Location, result.Digest))
		},
	}
	bindPlainHTTP(cmd.Flags(), &route.PlainHTTP)
	a.bindOutput(cmd)
	return cmd
}
