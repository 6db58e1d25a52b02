package cli

import (
	"context"
	"io"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/source/form"
	"dunnage.dev/dunnage/internal/source/generated"
	"dunnage.dev/dunnage/internal/source/sops"
	"dunnage.dev/dunnage/plan"
	"dunnage.dev/dunnage/source"
)

const sourceHelp = `A SOURCE is a YAML or JSON file, a folder of them, - for stdin, a Helm chart, a
kustomization, an OLM bundle or a folder with a dunnage.yaml. It may be on disk,
in an archive, or at an https://, git or oci:// URL. The order of the objects
does not matter.`

// sourceFlags are the flags that say how to load a bundle.
type sourceFlags struct {
	options source.Options
}

// bind binds the flags of any command that loads a bundle.
func (f *sourceFlags) bind(cmd *cobra.Command) {
	log.SetOutput(io.Discard) // Helm's library logs there, and its warnings may quote values.
	flags, chart := pflag.NewFlagSet("", pflag.ContinueOnError), &f.options.Chart
	flags.StringVar(&chart.Repo, "repo", "", "`URL` of the repository in which SOURCE is a chart's name")
	flags.StringVar(&chart.Version, "version", "", "the chart's `version`, or a range (default: the highest)")
	flags.StringSliceVarP(&chart.ValueFiles, "values", "f", nil, "read the chart's values from this `file` or URL; repeatable")
	flags.StringArrayVar(&chart.Set, "set", nil, "set a chart's `key=value`; repeatable")
	flags.StringArrayVar(&chart.SetString, "set-string", nil, "set `key=value`, as text")
	flags.StringArrayVar(&chart.SetJSON, "set-json", nil, "set `key=value`, with the value in JSON")
	flags.StringArrayVar(&chart.SetFile, "set-file", nil, "set `key=file`, to the file's content")
	flags.StringArrayVar(&chart.SetLiteral, "set-literal", nil, "set `key=value`, with no character special in the value")
	bindPatches(flags, &f.options)
	flags.StringSliceVar(&f.options.WatchNamespaces, "watch-namespace", nil,
		"`namespace` that an OLM bundle's operator serves; repeatable (default: all)")
	bindVerifyKey(flags, &f.options.VerifyKey)
	bindPlainHTTP(flags, &f.options.PlainHTTP)
	addSection(cmd, sourceSection, flags)
}

func bindVerifyKey(flags *pflag.FlagSet, key *[]byte) {
	flags.Var((*keyFile)(key), "verify-key", "take only oci:// artifacts that cosign signed for this public key")
}

func bindPlainHTTP(flags *pflag.FlagSet, value *bool) {
	flags.BoolVar(value, remedy.PlainHTTP, false, "let a registry be reached, or a login be sent, without TLS beyond loopback")
}

// bindForRelease binds the flags of a command that loads for a release in a cluster.
func (f *sourceFlags) bindForRelease(cmd *cobra.Command) {
	f.bind(cmd)
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.BoolVar(&f.options.Chart.ReuseValues, "reuse-values", false, "start from the values of the last run, or of the Helm release")
	flags.BoolVar(&f.options.Chart.ResetValues, "reset-values", false, "drop the values that the last run was given")
	addSection(cmd, sourceSection, flags)
}

// bindRegenerate binds the flag of a command that writes a chart's Secrets.
func (f *sourceFlags) bindRegenerate(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&f.options.Chart.Regenerate, "regenerate", nil,
		"generate new random values for this Secret of a chart, `NAME[/KEY]`; repeatable")
}

// keyFile is a flag whose value is the content of the file that it names. So "--verify-key $UNSET" is an error, and does
// not turn verification off.
type keyFile []byte

func (k *keyFile) String() string { return "" }
func (k *keyFile) Type() string   { return "file" }

func (k *keyFile) Set(path string) (err error) {
	*k, err = os.ReadFile(path)
	return err
}

// readStdin reports whether loading these locations reads standard input.
func (f *sourceFlags) readStdin(locations []string) bool { return readsStdin(locations, f.options) }

func readsStdin(locations []string, options source.Options) bool {
	files := slices.Concat(locations, options.Chart.ValueFiles, options.PatchFiles)
	return slices.Contains(files, "-") || slices.Contains(files, sops.Prefix+"-") ||
		slices.ContainsFunc(options.Chart.SetFile, func(set string) bool { return strings.Contains(set+",", "=-,") })
}

// loadFor loads the bundle for a release in the cluster.
func (a *app) loadFor(
	ctx context.Context, client *dunnage.Client, release plan.Release, f *sourceFlags, locations []string,
) (*bundle.Bundle, error) {
	options := f.options
	options.Release, options.Namespace, options.Cluster = release.Name, release.Namespace, a.conn.config
	// Reading the last bundle takes round trips, which plain files have no use for.
	if options.Chart.Repo != "" || slices.ContainsFunc(locations, form.MayRender) {
		var err error
		if options.Previous, err = client.Previous(ctx, release); err != nil {
			return nil, err
		}
	}
	return a.load(ctx, locations, options)
}

// loadUnrecorded loads a bundle for a command that works on the cluster without a release.
func (a *app) loadUnrecorded(ctx context.Context, f *sourceFlags, locations []string) (*bundle.Bundle, error) {
	options := f.options
	options.Namespace, options.Cluster = a.conn.namespace, a.conn.config
	options.Chart.Regenerate = []string{generated.All} // These commands write no Secret, so there is no value to keep.
	return a.load(ctx, locations, options)
}

// load loads a bundle, and keeps its warnings for the report.
func (a *app) load(ctx context.Context, locations []string, options source.Options) (*bundle.Bundle, error) {
	options.Stdin = a.In
	if !isTerminal(a.In) || !readsStdin(locations, options) {
		a.progress.Begin("Loading", 0)
	}
	b, findings, err := source.Load(ctx, locations, options)
	if len(findings) > 0 || err != nil {
		secrets := secretsOfLoad(b, options.Chart).Unless(a.showSecrets)
		findings, err = secrets.Findings(findings), secrets.Error(err)
	}
	a.warnings = findings
	if err == nil && findings.Refused() {
		err = exit(exitRefused, nil, refusal(findings))
	}
	return b, err
}

// secretsOfLoad returns a redactor for the secrets that an error from a template might quote. The bundle is nil after
// such an error, so the values of --set are added too.
func secretsOfLoad(b *bundle.Bundle, chart source.ChartOptions) *redact.Redactor {
	secrets := redact.New()
	secrets.AddBundle(b)
	for _, settings := range slices.Concat(chart.Set, chart.SetString, chart.SetLiteral, chart.SetJSON) {
		secrets.AddSettings(settings)
	}
	return secrets
}
