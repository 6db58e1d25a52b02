package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/command/show"
	"dunnage.dev/dunnage/internal/object/printable"
	"dunnage.dev/dunnage/internal/object/redact"
)

// hiddenNotice goes to stderr, and as a comment into YAML, so that a file of it does not pass for what was applied.
const hiddenNotice = "Secrets are replaced by " + redact.Hidden + ", so this output must not be applied. --show-secrets shows them."

func (a *app) getCommand() *cobra.Command {
	return family(&cobra.Command{
		Use:     "get",
		Short:   "Print a release's values, objects, notes or hooks",
		Example: "  dunnage get values shop -n shop",
	}, a.getValuesCommand(), a.getManifestCommand(), a.getNotesCommand(), a.getHooksCommand())
}

// revisionNumber is a flag or an argument that names a revision.
type revisionNumber int

func (n *revisionNumber) String() string { return strconv.Itoa(int(*n)) }
func (n *revisionNumber) Type() string   { return "int" }

func (n *revisionNumber) Set(value string) error {
	number, err := strconv.Atoi(value)
	if err != nil || number < 1 {
		return errors.New("give a number that 'dunnage history' lists")
	}
	*n = revisionNumber(number)
	return nil
}

func (a *app) openHistory(ctx context.Context, name string) (*show.Release, error) {
	c, err := a.conn.connect()
	if err != nil {
		return nil, err
	}
	release := a.conn.release(name)
	opened, err := show.Open(ctx, c, release, a.showSecrets)
	return opened, a.conn.missing(release, err)
}

// revisionCommand completes a command that prints a part of one revision, in a format that is either JSON or the one given.
func (a *app) revisionCommand(cmd *cobra.Command, usual string, write func(v *show.Revision, asJSON bool) error) *cobra.Command {
	var number revisionNumber
	format := choice{value: usual}
	cmd.Args = arguments
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		release, err := a.openHistory(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		revision, err := release.Revision(cmd.Context(), int(number))
		if err != nil {
			return err
		}
		if err := write(revision, format.value == "json"); err != nil {
			return err
		}
		if revision.Hidden {
			a.progress.Say(hiddenNotice)
		}
		return nil
	}
	cmd.Flags().Var(&number, "revision", "`number` of the revision (default: the latest)")
	format.bind(cmd, "output", "o", "form of the result", usual, "json")
	bindShowSecrets(cmd, &a.showSecrets)
	a.conn.bind(cmd)
	return cmd
}

func (a *app) getValuesCommand() *cobra.Command {
	var computed bool
	var chart string
	cmd := a.revisionCommand(&cobra.Command{
		Use:   "values RELEASE",
		Short: "Print the values that a release's chart was given",
		Long: `Print the values that a release's chart was given, merged from all files and
flags. If the release has several charts, each one's values are under its name.`,
		Example: `  dunnage get values shop -n shop --all
  dunnage get values shop -n shop --revision 3 --show-secrets > values.yaml`,
	}, "yaml", func(v *show.Revision, asJSON bool) error {
		byChart, err := v.Values(chart, computed)
		if err != nil {
			return err
		}
		if v.LacksDetails() {
			a.progress.Say(fmt.Sprintf("Dunnage 0.1.0 stored revision %d with only the values of the command line. "+
				"Those of a dunnage.yaml or a Release are missing.", v.Number))
		}
		names, values := byChart.Names(), map[string]any{}
		if len(names) == 1 {
			values = byChart[names[0]]
		} else {
			a.progress.Say("The release has several charts: " + strings.Join(names, ", ") + ". --chart prints the values file of one.")
			for _, name := range names {
				values[name] = byChart[name]
			}
		}
		if asJSON {
			return report.JSON(a.Out, values)
		}
		return printable.Document(a.Out, hiddenComment(v), values)
	})
	cmd.Flags().BoolVarP(&computed, "all", "a", false, "print the computed values, which include the chart's defaults")
	cmd.Flags().StringVar(&chart, "chart", "", "`name` of one of the release's charts")
	return cmd
}

func hiddenComment(v *show.Revision) string {
	if !v.Hidden {
		return ""
	}
	return "# " + hiddenNotice + "\n"
}

func (a *app) getManifestCommand() *cobra.Command {
	return a.revisionCommand(&cobra.Command{
		Use:     "manifest RELEASE",
		Short:   "Print the objects of a release as they were applied, without hooks",
		Example: "  dunnage get manifest shop -n shop --revision 3",
	}, "yaml", func(v *show.Revision, asJSON bool) error {
		return a.writeStored(v, v.Manifest(), "objects", asJSON)
	})
}

func (a *app) getHooksCommand() *cobra.Command {
	return a.revisionCommand(&cobra.Command{
		Use:     "hooks RELEASE",
		Short:   "Print the hooks of a release, tests included",
		Example: "  dunnage get hooks shop -n shop",
	}, "yaml", func(v *show.Revision, asJSON bool) error {
		if v.LacksDetails() {
			a.progress.Say(fmt.Sprintf("Dunnage 0.1.0 stored revision %d without the chart's test hooks.", v.Number))
		}
		return a.writeStored(v, v.Hooks(), "hooks", asJSON)
	})
}

func (a *app) writeStored(v *show.Revision, objects []bundle.Object, what string, asJSON bool) error {
	if len(objects) == 0 {
		a.progress.Say(fmt.Sprintf("Revision %d has no %s.", v.Number, what))
	}
	if asJSON {
		return report.List(a.Out, objects)
	}
	comment := hiddenComment(v)
	for _, o := range objects {
		header := "---\n" + comment
		if o.Origin.File != "" {
			header += "# Source: " + report.Safe(o.Origin.File) + "\n"
		}
		if err := printable.Document(a.Out, header, o.Object); err != nil {
			return err
		}
		comment = ""
	}
	return nil
}

func (a *app) getNotesCommand() *cobra.Command {
	return a.revisionCommand(&cobra.Command{
		Use:     "notes RELEASE",
		Short:   "Print the notes of a release's chart",
		Example: "  dunnage get notes shop -n shop --show-secrets",
	}, "text", func(v *show.Revision, asJSON bool) error {
		notes := report.Notes{Notes: v.Notes()}
		if notes.Notes == "" {
			a.progress.Say(fmt.Sprintf("Revision %d has no notes. They come from a chart's templates/NOTES.txt.", v.Number))
		}
		if asJSON {
			return report.JSON(a.Out, notes)
		}
		return a.print(notes)
	})
}
