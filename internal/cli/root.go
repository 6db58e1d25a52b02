package cli

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

const (
	releaseGroup = "release"
	offlineGroup = "offline"
	dataGroup    = "data"
)

func (a *app) execute(ctx context.Context, program string, args []string) int {
	root := a.rootCommand()
	// These are the names under which kubectl looks for a plugin, and for its completions.
	switch strings.TrimSuffix(filepath.Base(program), ".exe") {
	case "kubectl-dunnage":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl dunnage"}
	case "kubectl_complete-dunnage":
		args = append([]string{cobra.ShellCompNoDescRequestCmd}, args...)
	}
	root.SetArgs(append([]string{}, args...)) // Given nil, cobra reads os.Args.
	cmd, err := root.ExecuteContextC(ctx)
	a.progress.End()
	if err == nil {
		return exitDone
	}
	return a.fail(ctx, cmd, args, err)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use: "dunnage",
		Long: `Dunnage installs, upgrades and removes Kubernetes software that ships CRDs:
in one run, in the right order, without losing an object.`,
		Example: `  dunnage rehearse ./deploy
  dunnage apply shop ./deploy -n shop`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetOut(a.Out)
	root.SetErr(a.Err)
	root.SetFlagErrorFunc(flagError)
	root.SetUsageFunc(a.usage)
	add := func(id, title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: id, Title: title})
		for _, c := range commands {
			c.GroupID = id
			root.AddCommand(c)
		}
	}
	add(releaseGroup, "Releases", a.applyCommand(), a.planCommand(), a.deleteCommand(), a.rollbackCommand(), a.forgetCommand(),
		a.stackCommand(), a.listCommand(), a.statusCommand(), a.historyCommand(), a.getCommand(), a.diffCommand(), a.testCommand(),
		a.apisCommand(), a.consoleCommand(), a.controllerCommand())
	add(offlineGroup, "Without a cluster", a.checkCommand(), a.renderCommand(), a.splitCommand(), a.captureCommand(),
		a.rehearseCommand(), a.sandboxCommand(), a.pushCommand())
	add(dataGroup, "CRDs and their objects", a.doctorCommand(), a.crdsCommand(), a.backupCommand())
	root.AddCommand(a.versionCommand())
	a.addCompletions(root)
	addBuiltIns(root)
	suggestForHabits(root)
	return root
}

// arguments checks a command's arguments against its usage line, in which
// brackets mark what is optional and dots what may be repeated.
func arguments(cmd *cobra.Command, args []string) error {
	names := strings.Fields(cmd.Use)[1:]
	if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
		advice := ""
		if cmd.Flags().Changed("values") && strings.Contains(cmd.Use, "SOURCE") {
			advice = "\nAs in Helm, -f names a chart's values. Give a file of objects as SOURCE, with no -f."
		}
		return usagef("%s is missing from: %s %s%s", strings.TrimSuffix(names[len(args)], "..."), cmd.Parent().CommandPath(), cmd.Use, advice)
	}
	if len(args) > len(names) && !strings.Contains(cmd.Use, "...") {
		return usagef("unexpected argument %q", args[len(names)])
	}
	return nil
}

// usageError is a mistake in the command line itself.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }
