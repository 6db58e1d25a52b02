package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"dunnage.dev/dunnage/internal/cli/report"
)

// choice is a flag that takes one of a few words.
type choice struct {
	value   string
	options []string
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.options, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.options, value) {
		return fmt.Errorf("want %s", oneOf(c.options))
	}
	c.value = value
	return nil
}

// oneOf words a choice, as in "a, b or c".
func oneOf(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}

func (c *choice) bind(cmd *cobra.Command, name, short, usage string, options ...string) {
	c.options = options
	cmd.Flags().VarP(c, name, short, usage)
	// This fails only for a flag that does not exist or is registered twice.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(options, cobra.ShellCompDirectiveNoFileComp))
}

// bindOutput gives a command that reports its -o flag.
func (a *app) bindOutput(cmd *cobra.Command, more ...string) {
	a.output.value = "text"
	own := &outputFlag{chosen: &a.output.value, choice: choice{value: "text"}}
	own.bind(cmd, "output", "o", "form of the result", append([]string{"text", "json"}, more...)...)
	cmd.Flags().Lookup("output").Value = own
}

// outputFlag is one command's -o. Each command has its own choices, and all store the one that is made in app.output.
type outputFlag struct {
	choice
	chosen *string
}

func (f *outputFlag) Set(value string) error {
	err := f.choice.Set(value)
	*f.chosen = f.value
	return err
}

func (a *app) json() bool { return a.output.value == "json" }

// asksForJSON finds -o json in a command line that may not parse as a whole.
func (a *app) asksForJSON(cmd *cobra.Command, args []string) bool {
	if f := cmd.Flags().Lookup("output"); f == nil || f.DefValue != "text" {
		return false
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.SetOutput(io.Discard)
	output := flags.StringP("output", "o", "", "")
	_ = flags.Parse(args) // The mistake in the line is already being reported.
	return a.json() || *output == "json"
}

// print writes a command's result in the form that was asked for.
func (a *app) print(d report.Document) error {
	a.progress.End()
	if a.json() {
		a.reported = true
		return report.JSON(a.Out, d)
	}
	return a.write(report.Text(d, styleOf(a.Out)))
}

// printOrMarkdown is print for a command that also has -o markdown.
func (a *app) printOrMarkdown(d interface {
	report.Document
	Markdown() string
}) error {
	if a.output.value != "markdown" {
		return a.print(d)
	}
	a.progress.End()
	return a.write(d.Markdown())
}

func (a *app) write(text string) error {
	_, err := io.WriteString(a.Out, text)
	return err
}

// preview shows what a command is about to do. With -o json the plan is part of the result, so nothing is written to
// stdout yet. If the user is about to be asked and would not see the plan on stdout, it goes to stderr.
func (a *app) preview(d report.Document, asking bool) error {
	a.progress.End()
	stdoutRedirected := isTerminal(a.Err) && !isTerminal(a.Out)
	notOnScreen := a.json() || stdoutRedirected
	if asking && notOnScreen {
		a.progress.Print(d)
	}
	if a.json() {
		return nil
	}
	return a.write(report.Text(d, styleOf(a.Out)))
}
