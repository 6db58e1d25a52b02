// Package source loads a bundle from wherever and however it was published:
// plain YAML and JSON, Helm charts, kustomizations and OLM bundles, on disk, on
// a web server, in a git repository or in an OCI registry.
package source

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
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/project"
	"dunnage.dev/dunnage/internal/source/refusal"
	"dunnage.dev/dunnage/internal/source/target"
	"dunnage.dev/dunnage/plan"
)

// Load reads the locations into one bundle. A location is a file, a folder, an
// archive, "-", a URL or a chart in a repository; docs/sources.md lists the forms.
//
// Bad input gives findings, all of them in one call, and the bundle is nil if
// any is an error. The error is for a source that could not be read.
func Load(ctx context.Context, locations []string, opts Options) (*bundle.Bundle, plan.Findings, error) {
	l, err := newLoader(locations, opts)
	if err != nil {
		return nil, nil, err
	}
	defer l.fetcher.Close()
	for _, location := range locations {
		if err := l.keep(l.addNamed(ctx, location)); err != nil {
			return nil, l.findings, err
		}
	}
	if opts.VerifyKey != nil && len(l.fetcher.Sources) == 0 && !l.findings.Refused() {
		return nil, l.findings, errors.New("there is a key to verify with, and no oci:// source to verify")
	}
	b, err := l.assemble(ctx)
	if err != nil || l.findings.Refused() {
		return nil, l.findings, err
	}
	return b, l.findings, nil
}

// loader is the state of one Load.
type loader struct {
	opts     Options
	fetcher  fetch.Fetcher
	target   target.Target
	parts    []*part
	projects []*project.Project
	// local are the sources on disk that the user named. The fetcher has the others.
	local        []bundle.Source
	findings     plan.Findings
	repoUsed     bool
	projectsRead int
}

func newLoader(locations []string, opts Options) (l *loader, err error) {
	if len(locations) == 0 {
		return nil, errors.New("no source is named")
	}
	if opts.Chart.ReuseValues && opts.Chart.ResetValues {
		return nil, errors.New("the last run's values cannot be both reused and reset")
	}
	inputs := slices.Concat(locations, opts.Chart.ValueFiles)
	setFromStdin := strings.Count(strings.Join(opts.Chart.SetFile, ",")+",", "=-,")
	if setFromStdin+len(inputs)-len(slices.DeleteFunc(inputs, isStdin)) > 1 {
		return nil, errors.New("standard input is named more than once")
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
