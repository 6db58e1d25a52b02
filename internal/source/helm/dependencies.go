package helm

import (
	"context"
	"fmt"
	"slices"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/form"
)

// missingDependencies returns the dependencies that charts/ lacks, each once, at the version of Chart.lock.
func missingDependencies(c *chart.Chart) []Reference {
	var missing []Reference
	for _, d := range c.Metadata.Dependencies {
		if slices.ContainsFunc(c.Dependencies(), func(present *chart.Chart) bool { return present.Name() == d.Name }) {
			continue
		}
		ref := Reference{Repo: d.Repository, Name: d.Name, Version: lockedVersion(c.Lock, d)}
		if !slices.Contains(missing, ref) {
			missing = append(missing, ref)
		}
	}
	return missing
}

// lockedVersion returns the version that Chart.lock pins for a dependency, or else the range that Chart.yaml gives.
func lockedVersion(lock *chart.Lock, d *chart.Dependency) string {
	if lock == nil {
		return d.Version
	}
	for _, locked := range lock.Dependencies {
		if locked != nil && locked.Name == d.Name && chartutil.IsCompatibleRange(d.Version, locked.Version) {
			return locked.Version
		}
	}
	return d.Version
}

func (r *reader) dependency(ctx context.Context, parent folder.Path, ref Reference, depth int) (*Chart, error) {
	var dir folder.Path
	var err error
	if rel, isLocal := strings.CutPrefix(ref.Repo, "file://"); isLocal {
		dir, err = parent.Resolve(rel)
	} else if ref.Repo != "" {
		dir, err = Find(ctx, r.fetcher, ref)
	} else {
		err = refusal.New(code.MissingDependency, parent.Join(form.ChartFile).Name,
			fmt.Sprintf("the dependency %q is not in charts/, and names no repository", ref.Name), "Put it in charts/, or give its repository.")
	}
	if err != nil {
		return nil, err
	}
	c, err := r.chart(ctx, dir, depth)
	if err != nil {
		return nil, err
	}
	if c.Name != ref.Name || !c.Satisfies(ref.Version) {
		return nil, refusal.New(code.MissingDependency, parent.Join(form.ChartFile).Name,
			fmt.Sprintf("needs %s %s, and %s is %s %s", ref.Name, ref.Version, dir.Name, c.Name, c.Version),
			"Correct the dependency's name or version.")
	}
	return c, nil
}

// Satisfies reports whether the chart's version is within a range. An empty range allows every version.
func (c *Chart) Satisfies(constraint string) bool {
	return constraint == "" || constraint == c.Version || chartutil.IsCompatibleRange(constraint, c.Version)
}
