package cli

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// suggestForHabits has the commands of Helm, kubectl and kapp suggest Dunnage's.
func suggestForHabits(root *cobra.Command) {
	theirs := map[string][]string{
		"apply": {"install", "upgrade", "deploy"}, "delete": {"uninstall"}, "plan": {"diff"}, "render": {"template"}, "check": {"lint"},
	}
	for _, cmd := range root.Commands() {
		cmd.SuggestFor = theirs[cmd.Name()]
	}
}

// flagError says what stands for a flag that is another tool's, where the command has the like.
func flagError(cmd *cobra.Command, err error) error {
	const goesBack = "A run that fails goes back, unless it has --no-rollback."
	habits := map[string]struct{ ours, advice string }{
		"atomic":              {"no-rollback", goesBack},
		"rollback-on-failure": {"no-rollback", goesBack},
		"create-namespace":    {"adopt", "The namespace of -n is created if it is missing."},
		"install":             {"adopt", "A release that does not exist is installed."},
		"take-ownership":      {"adopt", "Use --adopt."},
		"force":               {"allow", "No flag accepts every finding. Run without it: each finding names its own way out."},
		"kube-context":        {"context", "Use --context."},
		"skip-crds":           {"skip", "Use --skip crds."},
	}
	if unknown := (*pflag.NotExistError)(nil); errors.As(err, &unknown) {
		if habit, ok := habits[unknown.GetSpecifiedName()]; ok && cmd.Flags().Lookup(habit.ours) != nil {
			return usagef("%w\n%s", err, habit.advice)
		}
	}
	return usageError{err}
}
