package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The sections of a command's flags, so that its own are not lost among the shared ones.
const (
	sectionKey        = "section"
	ownSection        = "Flags"
	sourceSection     = "Source flags"
	connectionSection = "Connection flags, as in kubectl"
)

// addSection adds flags to a command under a heading of their own.
func addSection(cmd *cobra.Command, section string, flags *pflag.FlagSet) {
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Annotations == nil {
			f.Annotations = map[string][]string{}
		}
		f.Annotations[sectionKey] = []string{section}
	})
	cmd.Flags().AddFlagSet(flags)
}

// usage writes the part of a command's help that follows its description.
func (a *app) usage(cmd *cobra.Command) error {
	var b strings.Builder
	line := cmd.UseLine()
	if cmd.HasAvailableSubCommands() {
		line = cmd.CommandPath() + " COMMAND"
	}
	fmt.Fprintf(&b, "Usage:\n  %s\n", line)
	if cmd.HasExample() {
		fmt.Fprintf(&b, "\nExamples:\n%s\n", cmd.Example)
	}
	rest := &cobra.Group{Title: "Commands"}
	if len(cmd.Groups()) > 0 {
		rest.Title = "Other commands"
	}
	for _, group := range append(slices.Clone(cmd.Groups()), rest) {
		title := "\n" + group.Title + ":\n"
		for _, sub := range cmd.Commands() {
			if sub.GroupID == group.ID && sub.IsAvailableCommand() {
				fmt.Fprintf(&b, "%s  %-*s %s\n", title, sub.NamePadding(), sub.Name(), sub.Short)
				title = ""
			}
		}
	}
	for _, section := range []string{ownSection, sourceSection, connectionSection} {
		flags := pflag.NewFlagSet(section, pflag.ContinueOnError)
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if cmp.Or(strings.Join(f.Annotations[sectionKey], ""), ownSection) == section {
				flags.AddFlag(f)
			}
		})
		if flags.HasAvailableFlags() {
			fmt.Fprintf(&b, "\n%s:\n%s", section, flags.FlagUsagesWrapped(styleOf(a.Out).Width))
		}
	}
	return a.write(b.String())
}
