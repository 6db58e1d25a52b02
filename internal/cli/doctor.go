package cli

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/command/doctor"
	"dunnage.dev/dunnage/plan"
)

// doctorFlags are the flags of doctor.
type doctorFlags struct {
	dataFlags
	contexts    []string
	fixes       []string
	finalizer   string
	keepVolumes bool
}

func (a *app) doctorCommand() *cobra.Command {
	var f doctorFlags
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what is stuck or out of date in a cluster, and how to repair it",
		Long: `Examine a cluster, whoever installed what, and print each trouble with its cause and
the command that repairs it: old versions, dead webhooks, stuck deletions, invalid
custom resources, missing controllers and Helm releases that need help. It only gets
and lists, and exits with 1 if it finds an error.

With --fix, make one repair. It shows its plan and asks first.`,
		Example: `  dunnage doctor
  dunnage doctor --context staging --context prod -o markdown
  dunnage doctor --fix old-managed-fields=widgets.example.com --dry-run`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.validate(cmd, a.output.value); err != nil {
				return err
			}
			if len(f.fixes) > 0 {
				return a.fix(cmd.Context(), &f)
			}
			return a.examine(cmd, f.contexts)
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&f.fixes, "fix", nil, "repair one finding, named as `CODE=OBJECT`")
	flags.StringVar(&f.finalizer, "finalizer", "", "remove the finalizer of this `name` with no clean-up, after a backup")
	flags.BoolVar(&f.keepVolumes, "keep-volumes", false, "keep the PVCs and volumes that would be deleted with their owners")
	f.allow.bind(cmd, doctor.Allowable()...)
	bindDryRun(cmd, &f.dryRun)
	f.timeout = timeout(defaultFixTimeout)
	flags.Var(&f.timeout, "timeout", "longest wait of a repair, for a controller or for another run")
	bindBackupDir(cmd, &f.backupDir)
	bindYes(cmd, &f.yes)
	a.bindOutput(cmd, "markdown", "sarif")
	a.bindFleet(cmd, &f.contexts)
	flags.Lookup("namespace").Usage = "`namespace` for a repair's lock and backups (default: that of the context)"
	return cmd
}

func (f *doctorFlags) validate(cmd *cobra.Command, output string) error {
	switch {
	case slices.Contains(f.contexts, ""):
		return usagef("--context is empty") // "--context $UNSET" must not mean the current context.
	case len(f.fixes) == 0:
		for _, name := range []string{"finalizer", "keep-volumes", "allow", "dry-run", "timeout", "backup-dir", "yes"} {
			if cmd.Flags().Changed(name) {
				return usagef("--%s needs --fix; without it, doctor changes nothing", name)
			}
		}
	case len(f.fixes) > 1:
		return usagef("--fix makes one repair at a time")
	case len(f.contexts) > 1:
		return usagef("--fix repairs one cluster, so give one --context")
	case output != "text" && output != "json":
		return usagef("--fix reports only as text or json")
	}
	return nil
}

// examine examines the clusters concurrently. One that cannot be reached does not hide the others.
func (a *app) examine(cmd *cobra.Command, contexts []string) error {
	ctx := cmd.Context()
	fleet := a.fleetOf(contexts)
	d := report.Doctor{Clusters: make([]report.Examination, len(fleet))}
	a.progress.Begin("Examining", 0)
	connectionFlags, ownFlags := repairFlags(cmd)
	var running sync.WaitGroup
	for i, conn := range fleet {
		running.Go(func() { d.Clusters[i] = examineCluster(ctx, conn, connectionFlags, ownFlags) })
	}
	running.Wait()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	d.Passed = !slices.ContainsFunc(d.Clusters, func(e report.Examination) bool { return e.Error != "" || e.Count(plan.Error) > 0 })
	switch {
	case len(d.Clusters) == 1 && d.Clusters[0].Error != "":
		d.Error = "doctor could not examine the cluster"
	case !d.Passed:
		d.Error = "doctor found " + d.Tally()
	}
	var err error
	if a.output.value == "sarif" {
		a.progress.End()
		err = d.SARIF(a.Out, version())
	} else {
		err = a.printOrMarkdown(d)
	}
	if err != nil || d.Passed {
		return err
	}
	return exit(exitRefused, nil, d.Error)
}

func examineCluster(ctx context.Context, conn *connection, connectionFlags, ownFlags []string) report.Examination {
	var found doctor.Report
	cluster, err := conn.connect()
	if err == nil {
		found, err = doctor.Examine(ctx, cluster, doctor.Options{})
	}
	result := report.Examination{Cluster: conn.cluster}
	result.Cluster.Context = cmp.Or(result.Cluster.Context, conn.overrides.CurrentContext)
	if err != nil {
		result.Error = cmp.Or(conn.explain(err), err.Error())
	}
	// Even the current context is named, since it may be another by the time that the command is pasted.
	if result.Cluster.Context != "" {
		connectionFlags = append(slices.Clone(connectionFlags), "--context="+result.Cluster.Context)
	}
	result.Report = found.WithFlags(connectionFlags, ownFlags)
	if result.Findings == nil {
		result.Findings = []doctor.Finding{}
	}
	return result
}

// repairFlags returns the flags that a repair needs in order to reach the same cluster as the same user, and those that only
// dunnage needs. It leaves out the context, and the flags that may contain a credential.
func repairFlags(cmd *cobra.Command) (connection, own []string) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		values := []string{f.Value.String()}
		if list, ok := f.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		isConnection := slices.Contains(f.Annotations[sectionKey], connectionSection)
		for _, value := range values {
			switch {
			case f.Name == "namespace":
				own = append(own, "--namespace="+value)
			case f.Name == "server" || f.Name == "proxy-url":
				connection = append(connection, "--"+f.Name+"="+withoutLogin(value))
			case isConnection && f.Name != "context" && f.Name != "token":
				connection = append(connection, "--"+f.Name+"="+value)
			}
		}
	})
	return connection, own
}

// withoutLogin takes any user name and password out of an address.
func withoutLogin(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.User == nil {
		return address
	}
	u.User = nil
	return u.String()
}
