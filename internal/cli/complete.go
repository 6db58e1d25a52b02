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
	"k8s.io/client-go/metadata"

	"dunnage.dev/dunnage/internal/backup"
)

// completionTimeout is how long a press of Tab may wait for the cluster.
const completionTimeout = 3 * time.Second

// plainWord is a name that means nothing to a shell or a terminal. Names come from whoever may write Secrets.
var plainWord = regexp.MustCompile(`^\w[\w.:/@-]*$`)

// namer lists what may stand in one place of a command line, given the arguments before it.
type namer func(ctx context.Context, args []string) ([]string, error)

// addCompletions has a command, and those below it, complete the arguments that its usage line names.
func (a *app) addCompletions(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		a.addCompletions(sub)
	}
	if cmd.HasSubCommands() {
		return
	}
	namers := map[string]namer{
		"RELEASE": a.releaseNames, "REVISION": a.revisionNumbers, "BACKUP": a.backupNames,
		"CRD": a.objectNames("apiextensions.k8s.io", "customresourcedefinitions"),
	}
	places := strings.Fields(cmd.Use)[1:]
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, start string) ([]string, cobra.ShellCompDirective) {
		if len(args) >= len(places) && !strings.HasSuffix(cmd.Use, "...") {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		place := strings.Trim(places[min(len(args), len(places)-1)], "[].")
		if namers[place] == nil {
			return nil, cobra.ShellCompDirectiveDefault
		}
		names, directive := namers[place].complete(cmd, args, start)
		if place == "BACKUP" && len(names) == 0 { // It may be a file.
			directive = cobra.ShellCompDirectiveDefault
		}
		return names, directive
	}
	if cmd.Flags().Lookup("kubeconfig") != nil {
		// These fail only for a flag that does not exist or is registered twice.
		_ = cmd.RegisterFlagCompletionFunc("namespace", a.objectNames("", "namespaces").complete)
		_ = cmd.RegisterFlagCompletionFunc("context", namer(a.contextNames).complete)
	}
}

// complete offers what could be read: a shell has no place for an error.
func (n namer) complete(cmd *cobra.Command, args []string, start string) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Root().Context(), completionTimeout)
	defer cancel()
	names, _ := n(ctx, args)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, start) || !plainWord.MatchString(name) }), cobra.ShellCompDirectiveNoFileComp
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

func (a *app) objectNames(group, resource string) namer {
	return func(ctx context.Context, _ []string) (names []string, err error) {
		if err := a.conn.open(); err != nil {
			return nil, err
		}
		client, err := metadata.NewForConfig(a.conn.config)
		if err != nil {
			return nil, err
		}
		list, err := client.Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource}).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, object := range list.Items {
			names = append(names, object.Name)
		}
		return names, nil
	}
}

func (a *app) contextNames(context.Context, []string) ([]string, error) {
	config, err := a.conn.rules().Load()
	if err != nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(config.Contexts)), nil
}
