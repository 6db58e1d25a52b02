package cli

import (
	"cmp"
	"errors"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// suggestForHabits makes a command name of Helm, kubectl or kapp, such as "install", suggest the equivalent of Dunnage.
func suggestForHabits(root *cobra.Command) {
	equivalents := map[string][]string{
		"apply": {"install", "upgrade", "deploy"}, "delete": {"uninstall"}, "render": {"template"}, "check": {"lint"},
	}
	for _, cmd := range root.Commands() {
		cmd.SuggestFor = equivalents[cmd.Name()]
	}
}

// adviceOnCommand returns the line that follows the error for a command which a family lacks, such as helmfile's "sync", or "".
func adviceOnCommand(family *cobra.Command, name string) string {
	if family.Name() == "stack" {
		if slices.Contains([]string{"rollback", "history"}, name) {
			return "\nEach release has its own history: run 'dunnage " + name + " RELEASE -n NAMESPACE'. " +
				"To roll the whole stack back, apply its earlier file."
		}
		ofHelmfile := map[string]string{"sync": "apply", "diff": "plan", "template": "render", "list": "status", "destroy": "delete"}
		name = cmp.Or(ofHelmfile[name], name)
	}
	family.SuggestionsMinimumDistance = 2
	if similar := family.SuggestionsFor(name); len(similar) > 0 {
		return "\nDid you mean '" + family.CommandPath() + " " + similar[0] + "'?"
	}
	return ""
}

// flagError adds advice to the error for a flag of another tool or command, such as Helm's --atomic. It does so only if the
// command has the related flag of ours.
func flagError(cmd *cobra.Command, err error) error {
	const rollsBack = "A run that fails is rolled back, unless it has --no-rollback."
	habits := map[string]struct{ ours, advice string }{
		"atomic":              {"no-rollback", rollsBack},
		"rollback-on-failure": {"no-rollback", rollsBack},
		"create-namespace":    {"adopt", "The namespace of -n is created if it is missing."},
		"install":             {"adopt", "A release that does not exist is installed."},
		"take-ownership":      {"adopt", "Use --adopt."},
		"force":               {"allow", "No flag accepts every finding. Run without it: each finding says how to accept or fix it."},
		"kube-context":        {"context", "Use --context."},
		"like-cluster":        {"from", "A stack is rehearsed with no cluster. Pass the stack as it is installed now with --from."},
		"reuse-values":        {"selector", "A stack's file has all of its values."},
		"skip-crds":           {"skip", "Use --skip crds."},
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		if habit, ok := habits[unknown.GetSpecifiedName()]; ok && cmd.Flags().Lookup(habit.ours) != nil {
			return usagef("%w\n%s", err, habit.advice)
		}
	}
	return usageError{err}
}
