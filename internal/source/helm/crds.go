package helm

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/source/manifest"
	"dunnage.dev/dunnage/plan"
)

// parsedCRDs is the content of a chart's crds/ folders. Those can take megabytes, and are
// no templates. So they are parsed while the templates are executed, and once for all passes.
type parsedCRDs struct {
	files    []manifest.File
	done     chan struct{}
	objects  []bundle.Object
	findings plan.Findings
	err      error
}

// parseCRDs starts to parse the CRDs of a chart, unless an earlier pass had the same subcharts enabled.
func (r *Release) parseCRDs(ctx context.Context, parsed *chart.Chart) *parsedCRDs {
	files := r.crdFiles(parsed)
	if r.crds != nil && slices.EqualFunc(r.crds.files, files, func(a, b manifest.File) bool { return a.Name == b.Name }) {
		return r.crds
	}
	crds := &parsedCRDs{files: files, done: make(chan struct{})}
	go func() {
		defer close(crds.done)
		crds.objects, crds.findings, crds.err = manifest.Parse(ctx, files)
	}()
	r.crds = crds
	return crds
}

// result waits for the parser, and returns copies that the caller may change.
func (p *parsedCRDs) result() ([]bundle.Object, plan.Findings, error) {
	<-p.done
	objects := slices.Clone(p.objects)
	eachInParallel(len(objects), func(i int) { objects[i].Unstructured = objects[i].DeepCopy() })
	return objects, slices.Clone(p.findings), p.err
}

// crdFiles returns the files in the crds/ folders of the chart and of its enabled subcharts.
func (r *Release) crdFiles(parsed *chart.Chart) (files []manifest.File) {
	crds := parsed.CRDObjects()
	slices.SortFunc(crds, func(a, b chart.CRD) int { return strings.Compare(a.Filename, b.Filename) })
	for _, crd := range crds {
		files = append(files, manifest.File{
			Name: r.fileName(filepath.ToSlash(crd.Filename)), Data: crd.File.Data, LastKeyWins: true, ChartFolder: bundle.ChartCRDs,
		})
	}
	return files
}
