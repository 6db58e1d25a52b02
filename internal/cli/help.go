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

func flagsIn(cmd *cobra.Command, section string) *pflag.FlagSet {
	flags := pflag.NewFlagSet(section, pflag.ContinueOnError)
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if cmp.Or(strings.Join(f.Annotations[sectionKey], ""), ownSection) == section {
			flags.AddFlag(f)
		}
	})
	return flags
}

// addBuiltIns adds cobra's help and completion, and has them refuse a name that they do not know.
func addBuiltIns(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Example = "  dunnage help backup restore"
			cmd.Args = func(_ *cobra.Command, args []string) error {
				_, rest, err := root.Find(args)
				if err == nil && len(rest) > 0 {
					err = usagef("unknown command %q", rest[0])
				}
				return err
			}
		case "completion":
			cmd.Short, cmd.Long = "Print the completion script for a shell", ""
			family(cmd).Example = "  dunnage completion bash > ~/.local/share/bash-completion/completions/dunnage"
			for _, shell := range cmd.Commands() {
				shell.Example = "  " + shell.CommandPath()
			}
		}
	}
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
		if flags := flagsIn(cmd, section); flags.HasAvailableFlags() {
			fmt.Fprintf(&b, "\n%s:\n%s", section, flags.FlagUsagesWrapped(styleOf(a.Out).Width))
		}
	}
	return a.write(b.String())
}
