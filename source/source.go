// Package source loads a bundle from wherever and however it was published:
// plain YAML and JSON, Helm charts, kustomizations and OLM bundles, on disk, on
// a web server, in a git repository or in an OCI registry.
package source

import (
	"context"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/source/load"
	"dunnage.dev/dunnage/plan"
)

// Load reads the locations into one bundle. A location is a file, a folder, an
// archive, "-", a URL or a chart in a repository; docs/reference/sources.md lists the forms.
//
// Bad input gives findings, all of them in one call, and the bundle is nil if
// any is an error. The error is for a source that could not be read.
func Load(ctx context.Context, locations []string, opts Options) (*bundle.Bundle, plan.Findings, error) {
	return load.Locations(ctx, locations, load.Options{
		Stdin: opts.Stdin, Release: opts.Release, Namespace: opts.Namespace, Cluster: opts.Cluster, KubeVersion: opts.KubeVersion,
		Previous: opts.Previous, Adopt: opts.Adopt, PlainHTTP: opts.PlainHTTP, Publishing: opts.Publishing,
		Chart: load.ChartOptions(opts.Chart), WatchNamespaces: opts.WatchNamespaces, VerifyKey: opts.VerifyKey,
		PatchFiles: opts.PatchFiles, Patches: specsOf(opts.Patches), OptionalPatches: opts.OptionalPatches, PostRenderer: opts.PostRenderer,
	})
}
