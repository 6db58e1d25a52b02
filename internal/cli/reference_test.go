package cli

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var update = flag.Bool("update", false, "write docs/reference/commands.md anew")

const referencePage = "../../docs/reference/commands.md"

func TestTheReferenceIsCurrent(t *testing.T) {
	want := reference(newRoot())
	if *update {
		if err := os.WriteFile(referencePage, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(referencePage); err != nil || string(got) != want {
		t.Errorf("%s differs from the commands' help (%v); run 'make reference'", referencePage, err)
	}
}

// reference gives each command's own flags with it, and the shared sections once at the end.
func reference(root *cobra.Command) string {
	var b strings.Builder
	b.WriteString("# Command reference\n\nThis page is the commands' help; `make reference` writes it. [conventions.md](conventions.md) has the output and the exit codes.\n")
	shared := map[string]string{}
	for _, cmd := range everyCommand(root) {
		if cmd.HasSubCommands() && cmd.Name() != "completion" || cmd.Parent().Name() == "completion" || cmd.Name() == "help" {
			continue
		}
		fmt.Fprintf(&b, "\n## %s\n\n```text\n%s\n\n%s\n```\n\n```sh\n%s\n```\n", cmd.CommandPath(), cmd.UseLine(), cmp.Or(cmd.Long, cmd.Short+"."),
			strings.TrimPrefix(strings.ReplaceAll(cmd.Example, "\n  ", "\n"), "  "))
		b.WriteString(flagTable(flagsIn(cmd, ownSection)))
		for _, section := range []string{sourceSection, connectionSection} {
			if table := flagTable(flagsIn(cmd, section)); table != "" {
				if shared[section] == "" {
					shared[section] = table
				}
				if table != shared[section] {
					fmt.Fprintf(&b, "\n%s:\n%s", section, table)
					continue
				}
				anchor := strings.ToLower(strings.NewReplacer(" ", "-", ",", "").Replace(section))
				fmt.Fprintf(&b, "\nAlso: [%s](#%s).\n", section, anchor)
			}
		}
	}
	for _, section := range []string{sourceSection, connectionSection} {
		fmt.Fprintf(&b, "\n## %s\n%s", section, shared[section])
	}
	return b.String()
}

func flagTable(flags *pflag.FlagSet) string {
	if !flags.HasAvailableFlags() {
		return ""
	}
	table := "\n| Flag | Effect |\n|---|---|\n"
	flags.VisitAll(func(f *pflag.Flag) {
		value, usage := pflag.UnquoteUsage(f)
		name := strings.TrimSpace("--" + f.Name + " " + value)
		if f.Shorthand != "" {
			name = "-" + f.Shorthand + ", " + name
		}
		if !strings.Contains(" false 0 0s [] ", " "+f.DefValue+" ") && f.DefValue != "" {
			usage += " (default: `" + f.DefValue + "`)"
		}
		table += "| " + strings.ReplaceAll("`"+name+"`", "|", `\|`) + " | " + strings.ReplaceAll(usage, "|", `\|`) + " |\n"
	})
	return table
}
