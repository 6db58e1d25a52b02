package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/command/check"
	"dunnage.dev/dunnage/internal/kube"
)

// bindFleet binds the connection flags, with a --context that repeats.
func (a *app) bindFleet(cmd *cobra.Command, contexts *[]string) {
	a.conn.bind(cmd)
	repeated := pflag.NewFlagSet("", pflag.ContinueOnError)
	repeated.StringArrayVar(contexts, "context", nil, "")
	flag := cmd.Flags().Lookup("context")
	flag.Value, flag.DefValue = repeated.Lookup("context").Value, "[]"
	flag.Usage = "The `name` of a kubeconfig context to check; repeatable"
	cmd.Flags().Lookup("namespace").Usage = "`namespace` of objects that name none " +
		"(default: default, or with --live that of the first context)"
}

// connectionFlag returns the name of a connection flag that was given, if any was.
func connectionFlag(cmd *cobra.Command) (name string) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if slices.Contains(f.Annotations[sectionKey], connectionSection) {
			name = f.Name
		}
	})
	return name
}

// openFleet returns the connection of each context, and none without --live.
func (a *app) openFleet(f *checkFlags) (fleet []*connection, _ error) {
	if !f.live {
		return nil, nil
	}
	// "--context $UNSET" must be an error, and must not mean the current context.
	if slices.Contains(f.contexts, "") {
		return nil, usagef("--context is empty")
	}
	fleet = a.fleetOf(f.contexts)
	for _, c := range fleet {
		if err := c.open(); err != nil {
			return nil, err
		}
	}
	return fleet, nil
}

// fleetOf returns a connection, not yet open, for each distinct context, or one for the current context if none is given.
func (a *app) fleetOf(contexts []string) (fleet []*connection) {
	if len(contexts) == 0 {
		contexts = []string{""}
	}
	for i, name := range contexts {
		if slices.Index(contexts, name) == i {
			c := &connection{kubeconfig: a.conn.kubeconfig, overrides: a.conn.overrides}
			c.overrides.CurrentContext = name
			fleet = append(fleet, c)
		}
	}
	return fleet
}

func (a *app) fleetNamespace(fleet []*connection) string {
	if len(fleet) > 0 {
		return fleet[0].namespace
	}
	return cmp.Or(a.conn.overrides.Context.Namespace, "default")
}

// checkFleet checks the clusters concurrently. An error on one cluster does not stop the others.
func checkFleet(ctx context.Context, subject *check.Subject, fleet []*connection) []report.LiveCheck {
	results := make([]report.LiveCheck, len(fleet))
	var running sync.WaitGroup
	for i, conn := range fleet {
		running.Go(func() {
			result := report.LiveCheck{Cluster: conn.cluster, Comparison: check.Comparison{CRDs: []check.CRDChange{}}}
			c, err := kube.New(conn.config)
			if err == nil {
				result.Comparison, err = subject.Live(ctx, c)
			}
			if err != nil {
				result.Error = cmp.Or(conn.explain(err), fmt.Sprint(err))
			}
			results[i] = result
		})
	}
	running.Wait()
	return results
}
