package cli

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/test/compat"
)

// documents has what each command prints with -o json. Nil stands for Kubernetes' own List.
func documents() map[string]any {
	return map[string]any{
		"apply": report.Run{}, "delete": report.Run{}, "rollback": report.Run{}, "forget": report.Run{}, "crds apply": report.Run{},
		"plan": report.Plan{}, "list": report.Releases{}, "status": report.Status{}, "history": report.History{}, "apis": report.APIs{},
		"check": report.Check{}, "split": report.Split{}, "rehearse": report.Rehearsal{}, "push": pushed{}, "render": nil, "capture": nil,
		"sandbox": report.Sandbox{}, "console": report.Console{}, "version": report.Version{}, "crds migrate": report.Migration{},
		"backup create": report.BackedUp{}, "backup export": report.BackedUp{}, "backup list": report.Backups{},
		"backup restore": report.Restore{}, "backup delete": report.DeletedBackups{},
		"stack plan": report.StackPlan{}, "stack apply": report.StackRun{}, "stack delete": report.StackRun{}, "stack forget": report.StackRun{},
		"stack status": report.StackStatus{}, "stack rehearse": report.Rehearsal{}, "stack render": nil,
		"diff": report.Diff{}, "test": report.Tests{}, "get notes": report.Notes{}, "get values": nil, "get manifest": nil, "get hooks": nil,
		"doctor": report.Doctor{},
	}
}

func TestCompatibility(t *testing.T) {
	s := compat.Surface{}
	s.Add("exit codes", strings.Fields(fmt.Sprintf("done=%d refused=%d pending=%d went-back=%d stopped=%d", exitDone, exitRefused, exitPending, exitWentBack, exitStopped))...)
	s.JSON("-o json of a failure", report.Failure{})
	s.JSON("-o json of doctor --fix", report.Fix{})
	for _, cmd := range everyCommand(newRoot()) {
		addCommand(s, cmd)
		if output := cmd.Flags().Lookup("output"); output != nil && strings.Contains(output.Value.Type(), "json") {
			name := strings.TrimPrefix(cmd.CommandPath(), "dunnage ")
			if document, known := documents()[name]; !known {
				t.Errorf("documents does not say what %s prints", name)
			} else if document != nil {
				s.JSON("-o json of "+name, document)
			}
		}
	}
	s.KeepUnlessExplained(t)
}

// addCommand notes the numbers of arguments that a command takes, and each flag as "--name:type=default".
func addCommand(s compat.Surface, cmd *cobra.Command) {
	subject := cmd.CommandPath()
	s.Add(subject, append([]string{"command"}, cmd.Aliases...)...)
	for n := range 4 {
		if !cmd.HasSubCommands() && cmd.ValidateArgs(slices.Repeat([]string{"x"}, n)) == nil {
			s.Add(subject, fmt.Sprint("arguments=", n))
		}
	}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		for choice := range strings.SplitSeq(f.Value.Type(), "|") {
			s.Add(subject, strings.ReplaceAll("--"+f.Name+":"+choice+"="+f.DefValue, " ", "_"))
		}
		if f.Shorthand != "" {
			s.Add(subject, "-"+f.Shorthand+":"+f.Name)
		}
	})
}
