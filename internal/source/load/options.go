package load

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/form"
	"dunnage.dev/dunnage/internal/source/generated"
	"dunnage.dev/dunnage/internal/source/helm"
	"dunnage.dev/dunnage/internal/source/patch"
	"dunnage.dev/dunnage/internal/source/target"
)

// Options mirror source.Options, where each field is described.
type Options struct {
	Stdin              io.Reader
	Release, Namespace string
	Cluster            *rest.Config
	KubeVersion        string
	Previous           *bundle.Previous
	Chart              ChartOptions
	WatchNamespaces    []string
	VerifyKey          []byte
	Adopt, PlainHTTP   bool
	PatchFiles         []string
	Patches            []patch.Spec
	OptionalPatches    bool
	PostRenderer       []string
	// Publishing adds the warnings that matter only to a bundle's publisher, such as that another installer would refuse it.
	Publishing bool
	// These serve a stack. Connection, if set, is used in place of Cluster. Upcoming is what the other releases will install.
	Connection *target.Connection
	Upcoming   target.Upcoming
	// Repositories are known beside those that "helm repo add" has added.
	Repositories []fetch.Repository
}

// ChartOptions mirror source.ChartOptions.
type ChartOptions struct {
	Repo, Version                                            string
	ValueFiles, SetJSON, Set, SetString, SetFile, SetLiteral []string
	ReuseValues, ResetValues                                 bool
	Regenerate, APIVersions                                  []string
}

// needOneChart reports whether an option is set that applies to exactly one chart.
func (c ChartOptions) needOneChart() bool {
	values := slices.Concat(c.ValueFiles, c.SetJSON, c.Set, c.SetString, c.SetFile, c.SetLiteral)
	return c.Repo != "" || c.Version != "" || len(values) > 0
}

// overrides returns the options that set values, except for the values files.
func (c ChartOptions) overrides() helm.Overrides {
	return helm.Overrides{
		JSON: c.SetJSON, Set: c.Set, String: c.SetString, File: c.SetFile, Literal: c.SetLiteral, Reuse: c.ReuseValues, Reset: c.ResetValues,
	}
}

// checkOptions refuses an option that no source would use.
func (l *loader) checkOptions() error {
	charts := l.countParts(form.Chart)
	switch {
	case l.opts.Chart.needOneChart() && charts != 1:
		return fmt.Errorf("values, a version and a repository need exactly one chart among the sources, and there are %d; "+
			"a dunnage.yaml gives each its own", charts)
	case l.opts.Chart.Repo != "" && !l.repoUsed:
		return errors.New("a chart repository is given, and no source is the bare name of a chart")
	case len(l.opts.WatchNamespaces) > 0 && l.countParts(form.OLM) == 0:
		return errors.New("namespaces to watch are given, and no source is an OLM bundle")
	}
	return nil
}

// checkRegenerated refuses a request to regenerate a value that no chart generates, such as one with a mistyped name.
func (l *loader) checkRegenerated() {
	for _, name := range l.opts.Chart.Regenerate {
		found := slices.ContainsFunc(l.parts, func(p *part) bool { return p.out.regenerated.Has(name) })
		if !found && name != generated.All {
			l.report(refusal.New(code.GeneratedSecret, "", fmt.Sprintf("no chart generates a value for the Secret %s", name),
				"Name it as NAME or NAME/KEY. A value that the chart reads back with lookup cannot be regenerated.").Finding)
		}
	}
}
