// Package load joins the locations and the forms of sources into one bundle.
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
	"dunnage.dev/dunnage/internal/release/inputs"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/project"
	"dunnage.dev/dunnage/internal/source/target"
	"dunnage.dev/dunnage/plan"
)

// Locations is source.Load: it acts as the user, with their files and logins.
func Locations(ctx context.Context, locations []string, opts Options) (*bundle.Bundle, plan.Findings, error) {
	named := slices.Concat(locations, opts.Chart.ValueFiles)
	setFromStdin := strings.Count(strings.Join(opts.Chart.SetFile, ",")+",", "=-,")
	if setFromStdin+len(named)-len(slices.DeleteFunc(named, isStdin)) > 1 {
		return nil, nil, errors.New("standard input is named more than once")
	}
	l, err := newLoader(len(locations), opts)
	if err != nil {
		return nil, nil, err
	}
	defer l.fetcher.Close()
	for _, location := range locations {
		if err := l.keep(l.addNamed(ctx, location)); err != nil {
			return nil, l.findings, err
		}
	}
	return l.finish(ctx)
}

func (l *loader) finish(ctx context.Context) (*bundle.Bundle, plan.Findings, error) {
	if l.opts.VerifyKey != nil && len(l.fetcher.Sources) == 0 && !l.findings.Refused() {
		return nil, l.findings, errors.New("there is a key to verify with, and no oci:// source to verify")
	}
	b, err := l.assemble(ctx)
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
	// local are the sources on disk or in memory that the caller named. The fetcher has the others.
	local []bundle.Source
	// values are the values files that have been read.
	values       []inputs.Values
	findings     plan.Findings
	repoUsed     bool
	projectsRead int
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
	if err := checkNamespaces(opts.WatchNamespaces); err != nil {
		return nil, err
	}
	l = &loader{opts: opts, target: target.Target{
		Release: cmp.Or(opts.Release, "release-name"), Namespace: cmp.Or(opts.Namespace, "default"), Config: opts.Cluster, KubeVersion: opts.KubeVersion,
	}}
	l.fetcher.PlainHTTP = opts.PlainHTTP
	if opts.Previous != nil {
		l.target.Previous = *opts.Previous
	}
	if opts.VerifyKey != nil {
		l.fetcher.Key, err = fetch.ParseKey(opts.VerifyKey)
	}
	return l, err
}

func isStdin(location string) bool { return location == "-" }

func checkNamespaces(names []string) error {
	for _, name := range names {
		if len(validation.IsDNS1123Label(name)) > 0 {
			return fmt.Errorf("%q cannot be a namespace to watch", name)
		}
	}
	return nil
}

// keep turns a refusal into a finding, so that the other sources are still read.
func (l *loader) keep(err error) error {
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		l.findings = append(l.findings, refused.Finding)
		return nil
	}
	return err
}
