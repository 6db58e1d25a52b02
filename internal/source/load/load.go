// Package load joins several sources into one bundle.
//
// Each location is fetched (locate.go), recognised as one form, such as a chart, and read (forms.go). That gives a part with
// a renderer (part.go). Once all are read, the parts are rendered (assemble.go), patched (transform.go) and joined.
package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/project"
	"dunnage.dev/dunnage/internal/source/sops"
	"dunnage.dev/dunnage/internal/source/target"
	"dunnage.dev/dunnage/plan"
)

// Locations is source.Load: it acts as the user, with their files and logins.
func Locations(ctx context.Context, locations []string, opts Options) (*bundle.Bundle, plan.Findings, error) {
	if usesOfStdin(slices.Concat(locations, opts.PatchFiles), opts.Chart) > 1 {
		return nil, nil, errors.New("standard input is named more than once")
	}
	l, err := newLoader(len(locations), opts)
	if err != nil {
		return nil, nil, err
	}
	defer l.fetcher.Close()
	if err := l.readCallersPatches(ctx); err != nil {
		return nil, l.findings, err
	}
	for _, location := range locations {
		if err := l.reportRefusal(l.addNamed(ctx, location)); err != nil {
			return nil, l.findings, err
		}
	}
	return l.finish(ctx)
}

func (l *loader) finish(ctx context.Context) (*bundle.Bundle, plan.Findings, error) {
	if l.opts.VerifyKey != nil && len(l.fetcher.Sources) == 0 && !l.findings.Refused() {
		return nil, l.findings, errors.New("there is a key to verify with, and no oci:// source to verify")
	}
	l.report(l.fetcher.Warnings...)
	b, err := l.assemble(ctx)
	if l.decrypted {
		// The caller could not do this: a load that fails gives it no bundle to learn the secrets from.
		l.findings, err = l.secrets.Findings(l.findings), l.secrets.Error(err)
	}
	if err != nil || l.findings.Refused() {
		return nil, l.findings, err
	}
	return b, l.findings, nil
}

// loader is the state of one load.
type loader struct {
	opts     Options
	fetcher  fetch.Fetcher
	target   target.Target
	parts    []*part
	projects []*project.Project
	// local are the sources on disk or in memory that the caller named. The fetcher lists the remote ones.
	local    []bundle.Source
	findings plan.Findings
	patching patching
	// secrets knows the values that were decrypted, if decrypted is set, and those that the post-renderer was given.
	secrets   *redact.Redactor
	decrypted bool
	// repoUsed is set once a location has been looked up in ChartOptions.Repo.
	repoUsed bool
	// declaresAllValues is set for a release of a stack.
	declaresAllValues bool
	projectsRead      int
}

func newLoader(sources int, opts Options) (l *loader, err error) {
	if sources == 0 {
		return nil, errors.New("no source is named")
	}
	if opts.Chart.ReuseValues && opts.Chart.ResetValues {
		return nil, errors.New("the last run's values cannot be both reused and reset")
	}
	if _, err := version.ParseGeneric(opts.KubeVersion); err != nil && opts.KubeVersion != "" {
		return nil, fmt.Errorf("%q is not a version of Kubernetes, such as 1.34.0", opts.KubeVersion)
	}
	if len(opts.PostRenderer) > 0 && opts.PostRenderer[0] == "" {
		return nil, errors.New("the post-renderer's program is not named")
	}
	if err := checkNamespaces(opts.WatchNamespaces); err != nil {
		return nil, err
	}
	l = &loader{opts: opts, secrets: redact.New(), target: target.Target{
		Release: cmp.Or(opts.Release, "release-name"), Namespace: cmp.Or(opts.Namespace, "default"),
		Config: opts.Cluster, KubeVersion: opts.KubeVersion, Connection: opts.Connection, Upcoming: opts.Upcoming,
	}}
	if opts.Connection != nil {
		l.target.Config = opts.Connection.Config()
	}
	l.fetcher.PlainHTTP, l.fetcher.Repositories = opts.PlainHTTP, opts.Repositories
	if opts.Previous != nil {
		l.target.Previous = *opts.Previous
	}
	if opts.VerifyKey != nil {
		l.fetcher.Key, err = fetch.ParseKey(opts.VerifyKey)
	}
	return l, err
}

func isStdin(location string) bool { return location == "-" }

// usesOfStdin counts the sources, the values files and the entries of SetFile ("key=-") that read standard input.
func usesOfStdin(locations []string, chart ChartOptions) int {
	uses := strings.Count(strings.Join(chart.SetFile, ",")+",", "=-,")
	for _, location := range slices.Concat(locations, chart.ValueFiles) {
		if isStdin(strings.TrimPrefix(location, sops.Prefix)) {
			uses++
		}
	}
	return uses
}

func checkNamespaces(names []string) error {
	for _, name := range names {
		if len(validation.IsDNS1123Label(name)) > 0 {
			return fmt.Errorf("%q cannot be a namespace to watch", name)
		}
	}
	return nil
}

func (l *loader) report(findings ...plan.Finding) { l.findings = append(l.findings, findings...) }

// reportRefusal turns a refusal into a finding, so that the other sources are still read. It returns any other error.
func (l *loader) reportRefusal(err error) error {
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		l.report(refused.Finding)
		return nil
	}
	return err
}
