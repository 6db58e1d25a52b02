package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/finding/permit"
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
	instances                                     choice
	allow                                         permits
	timeout                                       timeout
	backupDir                                     string
	yes, dryRun, wait, noRollback, noHooks, adopt bool
	keepVolumes, showSecrets, unfold              bool
}

// bindPlan binds the flags that shape any plan.
func (f *runFlags) bindPlan(cmd *cobra.Command) {
	f.bind(cmd)
	f.bindUnscopedPlan(cmd)
}

// bindUnscopedPlan binds those of them that do not leave a part of a release out.
func (f *runFlags) bindUnscopedPlan(cmd *cobra.Command) {
	f.allow.objectOptional = true
	f.allow.bind(cmd, permit.Losses()...)
	bindNoHooks(cmd, &f.noHooks)
	f.instances.bind(cmd, "instances", "",
		"what to do with custom resources that the release does not manage, when their CRD or controller is removed",
		"delete", "keep", "orphan")
	cmd.Flags().BoolVar(&f.keepVolumes, "keep-volumes", false, "keep the PVCs and volumes that would be deleted with their owners")
	cmd.Flags().BoolVar(&f.wait, "wait", true, "wait for every object; with --wait=false, only for what a later step needs")
	bindBackupDir(cmd, &f.backupDir)
	bindShowSecrets(cmd, &f.showSecrets)
	f.bindUnfold(cmd)
}

func (f *runFlags) bindUnfold(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.unfold, "unfold", false, "also show what a plan folds, such as new CRD fields and version labels")
}

func (f *runFlags) bindAdopt(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.adopt, "adopt", false, "take over objects that Helm, kubectl or another tool installed")
}

// bindExecution binds the flags of a command that carries out its plan.
func (f *runFlags) bindExecution(cmd *cobra.Command) {
	cmd.Annotations = map[string]string{runsKey: "true"}
	bindYes(cmd, &f.yes)
	bindDryRun(cmd, &f.dryRun)
	f.timeout.bind(cmd)
}

func (f *runFlags) bindNoRollback(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.noRollback, "no-rollback", false, "do not roll back a run that fails")
}

func bindNoHooks(cmd *cobra.Command, noHooks *bool) {
	cmd.Flags().BoolVar(noHooks, "no-hooks", false, "run none of the bundle's Helm hooks")
}

func bindShowSecrets(cmd *cobra.Command, show *bool) {
	cmd.Flags().BoolVar(show, "show-secrets", false, "show passwords, tokens and the values of Secrets, which are otherwise hidden")
}

func bindYes(cmd *cobra.Command, yes *bool) {
	cmd.Flags().BoolVarP(yes, "yes", "y", false, "skip the prompt; this accepts no finding")
}

func bindDryRun(cmd *cobra.Command, dryRun *bool) {
	cmd.Flags().BoolVar(dryRun, "dry-run", false, "check and show what would be done, with no write")
}

// options returns the library's options, for a run that will or will not ask.
func (f *runFlags) options(asks bool) (dunnage.Options, error) {
	scope, err := f.scope()
	if err == nil && !asks {
		err = f.allow.checkNamed()
	}
	return dunnage.Options{
		Timeout: time.Duration(f.timeout), NoWait: !f.wait, NoRollback: f.noRollback, NoHooks: f.noHooks, Adopt: f.adopt,
		Scope: scope, Instances: dunnage.Instances(f.instances.value), Allow: f.allow.given, BackupDir: f.backupDir, DryRun: f.dryRun,
		KeepVolumes: f.keepVolumes, ShowSecrets: f.showSecrets,
	}, err
}
