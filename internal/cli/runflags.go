package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/code"
	"dunnage.dev/dunnage/plan"
)

// scopeFlags are --only and --skip.
type scopeFlags struct{ only, skip choice }

func (f *scopeFlags) bind(cmd *cobra.Command) {
	f.only.bind(cmd, "only", "", "take the CRDs and nothing else", "crds")
	f.skip.bind(cmd, "skip", "", "take everything but the CRDs", "crds")
}

func (f *scopeFlags) scope() (dunnage.Scope, error) {
	switch {
	case f.only.value != "" && f.skip.value != "":
		return "", usagef("--only crds and --skip crds together leave nothing")
	case f.only.value != "":
		return dunnage.OnlyCRDs, nil
	case f.skip.value != "":
		return dunnage.SkipCRDs, nil
	}
	return dunnage.Everything, nil
}

// permits is the flag --allow.
type permits []plan.Permit

func allowable() []string {
	return []string{string(code.FieldInUse), string(code.ObjectsInvalid), string(code.RewriteLoses), string(code.ImmutableField), string(code.VolumeData)}
}

func (p *permits) bind(cmd *cobra.Command) {
	cmd.Flags().Var(p, "allow", "accept one finding on one object; repeatable; CODE is one of "+strings.Join(allowable(), ", "))
}

func (p *permits) String() string { return "" }
func (p *permits) Type() string   { return "CODE=OBJECT" }

func (p *permits) Set(value string) error {
	name, object, named := strings.Cut(value, "=")
	if !slices.Contains(allowable(), name) {
		return fmt.Errorf("only these findings can be allowed: %s", strings.Join(allowable(), ", "))
	}
	// An unset shell variable must not turn one object into all of them.
	if parts := strings.Split(object, "/"); named && (len(parts) > 3 || slices.Contains(parts, "")) {
		return fmt.Errorf("after %s=, want name, namespace/name, Kind/name or Kind/namespace/name", name)
	}
	*p = append(*p, plan.Permit{Code: plan.Code(name), Object: object})
	return nil
}

// checkNamed refuses a permit that names no object, for a run without a prompt.
func (p *permits) checkNamed() error {
	for _, permit := range *p {
		if permit.Object == "" {
			return usagef("--allow %s names no object, which works only at a prompt; write --allow %[1]s=OBJECT, as the finding's hint shows", permit.Code)
		}
	}
	return nil
}

// timeout is the flag --timeout.
type timeout time.Duration

func (t *timeout) bind(cmd *cobra.Command) {
	*t = timeout(5 * time.Minute)
	cmd.Flags().Var(t, "timeout", "longest time without progress")
}

func (t *timeout) String() string { return time.Duration(*t).String() }
func (t *timeout) Type() string   { return "duration" }

func (t *timeout) Set(value string) error {
	d, err := time.ParseDuration(value)
	if err != nil || d <= 0 {
		return errors.New("want a time above zero with its unit, such as 90s or 10m")
	}
	*t = timeout(d)
	return nil
}

// runFlags are the flags of the commands that plan or change a release.
type runFlags struct {
	scopeFlags
	instances                             choice
	allow                                 permits
	timeout                               timeout
	backupDir                             string
	yes, wait, noRollback, noHooks, adopt bool
}

// bindPlan binds the flags that shape any plan.
func (f *runFlags) bindPlan(cmd *cobra.Command) {
	f.bind(cmd)
	f.allow.bind(cmd)
	bindNoHooks(cmd, &f.noHooks)
	f.instances.bind(cmd, "instances", "", "what becomes of others' instances when their CRD or controller goes", "delete", "keep", "orphan")
	cmd.Flags().BoolVar(&f.wait, "wait", true, "wait for every object; with --wait=false, only for what a later step needs")
	bindBackupDir(cmd, &f.backupDir)
}

func (f *runFlags) bindAdopt(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.adopt, "adopt", false, "take over objects that exist and belong to no release")
}

// bindWalk binds the flags of a command that carries out its plan.
func (f *runFlags) bindWalk(cmd *cobra.Command) {
	cmd.Annotations = map[string]string{runsKey: "true"}
	bindYes(cmd, &f.yes)
	f.timeout.bind(cmd)
}

func (f *runFlags) bindNoRollback(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.noRollback, "no-rollback", false, "leave a failed run where it stopped")
}

func bindNoHooks(cmd *cobra.Command, noHooks *bool) {
	cmd.Flags().BoolVar(noHooks, "no-hooks", false, "run none of the bundle's Helm hooks")
}

func bindYes(cmd *cobra.Command, yes *bool) {
	cmd.Flags().BoolVarP(yes, "yes", "y", false, "skip the prompt; this accepts no finding")
}

// options returns the library's options, for a run that will or will not ask.
func (f *runFlags) options(asks bool) (dunnage.Options, error) {
	scope, err := f.scope()
	if err == nil && !asks {
		err = f.allow.checkNamed()
	}
	return dunnage.Options{
		Timeout: time.Duration(f.timeout), NoWait: !f.wait, NoRollback: f.noRollback, NoHooks: f.noHooks, Adopt: f.adopt,
		Scope: scope, Instances: dunnage.Instances(f.instances.value), Allow: f.allow, BackupDir: f.backupDir,
	}, err
}
