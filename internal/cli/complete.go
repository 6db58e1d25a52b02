package cli

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/kube"
)

// completionTimeout is how long a press of Tab may wait for the cluster.
const completionTimeout = 3 * time.Second

// plainWord matches a name that has no special meaning to a shell or a terminal. Other names are not offered, since
// anyone who may write Secrets can choose the name of a release or a backup.
var plainWord = regexp.MustCompile(`^\w[\w.:/@-]*$`)

// completer lists the names that are valid at one position of a command line, given the arguments before it.
type completer func(ctx context.Context, args []string) ([]string, error)

// addCompletions sets up completion for a command and its subcommands, by the names of the arguments in each usage line.
func (a *app) addCompletions(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		a.addCompletions(sub)
	}
	if cmd.HasSubCommands() {
		return
	}
	completers := map[string]completer{
		"RELEASE": a.releaseNames, "REVISION": a.revisionNumbers, "BACKUP": a.backupNames,
		"FROM": a.revisionNumbers, "TO": a.revisionNumbers,
		"CRD": a.objectNames("apiextensions.k8s.io", "customresourcedefinitions"),
	}
	positions := strings.Fields(cmd.Use)[1:]
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, start string) ([]string, cobra.ShellCompDirective) {
		if len(args) >= len(positions) && !strings.HasSuffix(cmd.Use, "...") {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		position := strings.Trim(positions[min(len(args), len(positions)-1)], "[].")
		if completers[position] == nil {
			return nil, cobra.ShellCompDirectiveDefault
		}
		names, directive := completers[position].complete(cmd, args, start)
		if position == "BACKUP" && len(names) == 0 { // It may be a file.
			directive = cobra.ShellCompDirectiveDefault
		}
		return names, directive
	}
	if cmd.Flags().Lookup("kubeconfig") != nil {
		// These fail only for a flag that does not exist or is registered twice.
		_ = cmd.RegisterFlagCompletionFunc("namespace", a.objectNames("", "namespaces").complete)
		_ = cmd.RegisterFlagCompletionFunc("context", completer(a.contextNames).complete)
	}
}

// complete offers the names that could be read. It ignores errors, which a shell has no way to show.
func (n completer) complete(cmd *cobra.Command, args []string, start string) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Root().Context(), completionTimeout)
	defer cancel()
	names, _ := n(ctx, args)
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, start) || !plainWord.MatchString(name) })
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) releaseNames(ctx context.Context, _ []string) (names []string, err error) {
	client, err := a.conn.client()
	if err != nil {
		return nil, err
	}
	releases, err := client.List(ctx, a.conn.namespace)
	for _, summary := range releases {
		names = append(names, summary.Release.Name)
	}
	return names, err
}

func (a *app) revisionNumbers(ctx context.Context, args []string) (numbers []string, err error) {
	client, err := a.conn.client()
	if err != nil {
		return nil, err
	}
	revisions, err := client.History(ctx, a.conn.release(args[0]))
	for _, revision := range revisions {
		numbers = append(numbers, strconv.Itoa(revision.Number))
	}
	return numbers, err
}

func (a *app) backupNames(ctx context.Context, _ []string) (names []string, err error) {
	c, err := a.conn.connect()
	if err != nil {
		return nil, err
	}
	infos, err := backup.List(ctx, c, a.conn.namespace)
	for _, info := range infos {
		names = append(names, info.Name)
	}
	return names, err
}

func (a *app) objectNames(group, resource string) completer {
	return func(ctx context.Context, _ []string) (names []string, err error) {
		c, err := a.conn.connect()
		if err != nil {
			return nil, err
		}
		all := kube.Selection{Resource: schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource}}
		err = c.ListMetadata(ctx, all, func(object *metav1.PartialObjectMetadata) error {
			names = append(names, object.Name)
			return nil
		})
		return names, err
	}
}

func (a *app) contextNames(context.Context, []string) ([]string, error) {
	config, err := a.conn.rules().Load()
	if err != nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(config.Contexts)), nil
}
