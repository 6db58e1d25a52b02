package cli

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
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

// sharedHelp is what several commands have in common, which the reference gives once, at its end.
type sharedHelp struct {
	paragraphs []string
	// flags has the most common description of each flag, by its name. A command that describes the flag otherwise keeps its own.
	flags map[string]*pflag.Flag
	// sections has the names of those flags, sorted, by the section of the help that they are in.
	sections map[string][]string
	// firstUser has the first command that has a flag, by the flag's line.
	firstUser map[string]*cobra.Command
}

func reference(root *cobra.Command) string {
	commands := slices.DeleteFunc(everyCommand(root), func(cmd *cobra.Command) bool {
		isGroup := cmd.HasSubCommands() && cmd.Name() != "completion"
		return isGroup || cmd.Parent().Name() == "completion" || cmd.Name() == "help"
	})
	shared := findSharedHelp(commands)

	var b strings.Builder
	b.WriteString("# Command reference\n\nThis page is the commands' help; `make reference` writes it. " +
		"A flag that a command only names is described under [Shared flags](#shared-flags).\n" +
		"[conventions.md](conventions.md) has the output and the exit codes.\n")
	for _, cmd := range commands {
		fmt.Fprintf(&b, "\n## %s\n%s%s", cmd.CommandPath(), shared.describeCommand(cmd), shared.describeFlags(cmd))
	}
	fmt.Fprintf(&b, "\n## Shared help\n\n```text\n%s\n```\n", strings.Join(shared.paragraphs, "\n\n"))
	fmt.Fprintf(&b, "\n## Shared flags\n\n%s", shared.describeSection(ownSection))
	fmt.Fprintf(&b, "\n## %s\n\n%s", sourceSection, shared.describeSection(sourceSection))
	fmt.Fprintf(&b, "\n## %s\n\n`--%s`.\n", connectionSection, strings.Join(shared.sections[connectionSection], "`, `--"))
	return b.String()
}

func findSharedHelp(commands []*cobra.Command) sharedHelp {
	shared := sharedHelp{flags: map[string]*pflag.Flag{}, sections: map[string][]string{}, firstUser: map[string]*cobra.Command{}}
	uses := map[string]int{}
	for _, cmd := range commands {
		for _, paragraph := range paragraphsOf(cmd) {
			uses[paragraph]++
			if uses[paragraph] == 2 {
				shared.paragraphs = append(shared.paragraphs, paragraph)
			}
		}
		for _, f := range visibleFlags(cmd) {
			uses[flagLine(f)]++
			shared.firstUser[flagLine(f)] = cmp.Or(shared.firstUser[flagLine(f)], cmd)
			toBeat := 1
			if best := shared.flags[f.Name]; best != nil {
				toBeat = uses[flagLine(best)]
			}
			if uses[flagLine(f)] > toBeat {
				shared.flags[f.Name] = f
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(shared.flags)) {
		section := cmp.Or(strings.Join(shared.flags[name].Annotations[sectionKey], ""), ownSection)
		shared.sections[section] = append(shared.sections[section], name)
	}
	return shared
}

// describeCommand gives a command's usage, help and examples. A shared paragraph becomes a link, with its first words as the text.
func (s sharedHelp) describeCommand(cmd *cobra.Command) string {
	paragraphs, links := []string{strings.TrimSuffix(cmd.UseLine(), " [flags]")}, ""
	for _, paragraph := range paragraphsOf(cmd) {
		if slices.Contains(s.paragraphs, paragraph) {
			words := strings.Fields(paragraph)
			links += fmt.Sprintf("\n[%s…](#shared-help)\n", strings.Join(words[:min(4, len(words))], " "))
		} else {
			paragraphs = append(paragraphs, paragraph)
		}
	}
	return fmt.Sprintf("\n```text\n%s\n\n%s\n```\n%s", strings.Join(paragraphs, "\n\n"), cmd.Example, links)
}

// describeFlags describes a command's own flags, and names those that it shares.
func (s sharedHelp) describeFlags(cmd *cobra.Command) string {
	var own string
	var names []string
	described := map[string]bool{}
	for _, f := range visibleFlags(cmd) {
		common, first := s.flags[f.Name], s.firstUser[flagLine(f)]
		switch {
		case common != nil && flagLine(common) == flagLine(f):
			continue
		case common != nil && effectOf(common) == effectOf(f): // Only the choice of values differs, as for --output.
			names = append(names, spellingOf(f))
		case first != cmd:
			own += fmt.Sprintf("- %s: see `%s`\n", spellingOf(f), strings.TrimPrefix(first.CommandPath(), "dunnage "))
		default:
			own += flagLine(f)
		}
		described[f.Name] = true
	}
	for _, section := range []string{ownSection, sourceSection, connectionSection} {
		var has, lacks []string
		for _, name := range s.sections[section] {
			if cmd.Flags().Lookup(name) == nil {
				lacks = append(lacks, "`--"+name+"`")
			} else if !described[name] {
				has = append(has, "`--"+name+"`")
			}
		}
		if section == ownSection || len(has) <= len(lacks) {
			names = append(names, has...)
			continue
		}
		title, _, _ := strings.Cut(strings.ToLower(section), ",")
		link := fmt.Sprintf("[%s](#%s)", title, strings.ToLower(strings.NewReplacer(" ", "-", ",", "").Replace(section)))
		if len(lacks) > 0 {
			link += " (except " + strings.Join(lacks, ", ") + ")"
		}
		names = append(names, link)
	}
	if own != "" {
		own = "\n" + own
	}
	if len(names) == 0 {
		return own
	}
	return own + "\nShared: " + strings.Join(names, ", ") + ".\n"
}

func (s sharedHelp) describeSection(section string) (lines string) {
	for _, name := range s.sections[section] {
		lines += flagLine(s.flags[name])
	}
	return lines
}

func paragraphsOf(cmd *cobra.Command) []string {
	return strings.Split(cmp.Or(cmd.Long, cmd.Short+"."), "\n\n")
}

func visibleFlags(cmd *cobra.Command) (flags []*pflag.Flag) {
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if !f.Hidden {
			flags = append(flags, f)
		}
	})
	return flags
}

func flagLine(f *pflag.Flag) string {
	return "- " + spellingOf(f) + ": " + effectOf(f) + "\n"
}

func spellingOf(f *pflag.Flag) string {
	value, _ := pflag.UnquoteUsage(f)
	name := strings.TrimSpace("--" + f.Name + " " + value)
	if f.Shorthand != "" {
		name = "-" + f.Shorthand + ", " + name
	}
	return "`" + name + "`"
}

func effectOf(f *pflag.Flag) string {
	_, usage := pflag.UnquoteUsage(f)
	if slices.Contains([]string{"", "false", "0", "0s", "[]"}, f.DefValue) {
		return usage
	}
	return usage + " (default: `" + f.DefValue + "`)"
}
