// Package manifest turns YAML and JSON into objects, with the values that
// kubectl would read and the place that each came from.
package manifest

import (
	"context"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/source/keyed"
	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/plan"
)

// File is the content of a manifest.
type File struct {
	Name string
	Data []byte
	// Generated says that the lines of Data are not those of the named file,
	// as with a rendered template.
	Generated bool
	// LastKeyWins makes every key that is given twice a warning, as Helm and kustomize accept it. Otherwise such a key
	// is an error in a file of settings, and where it joins two objects.
	LastKeyWins bool
	// ChartFolder is passed on to the file's objects.
	ChartFolder bundle.ChartFolder
}

// Parse returns the objects of the files, in order, with lists flattened, and
// all that is wrong with them. The error is the context's.
func Parse(ctx context.Context, files []File) ([]bundle.Object, plan.Findings, error) {
	var docs []*document
	var budget atomic.Int64
	budget.Store(limit.AliasBytes)
	for i := range files {
		more := split(&files[i], limit.Documents-len(docs))
		if len(more) == 1 && more[0].pastLimit {
			return nil, more[0].findings, nil
		}
		docs = append(docs, more...)
		budget.Add(limit.AliasFactor * int64(len(files[i].Data)))
	}

	var next atomic.Int64
	var workers errgroup.Group
	for range min(runtime.GOMAXPROCS(0), len(docs)) {
		workers.Go(func() error {
			// The document that exhausts the budget reports it, so the others can be skipped.
			for ctx.Err() == nil && budget.Load() >= 0 {
				i := int(next.Add(1)) - 1
				if i >= len(docs) {
					break
				}
				docs[i].isManifest = true
				if value, ok := docs[i].decode(&budget); ok && value != nil {
					docs[i].collect(value, "")
				}
			}
			return ctx.Err()
		})
	}
	if err := workers.Wait(); err != nil {
		return nil, nil, err
	}

	var objects []bundle.Object
	var findings plan.Findings
	for _, d := range docs {
		objects = append(objects, d.objects...)
		findings = append(findings, d.findings...)
		d.objects = nil // Locate keeps the document alive, and must not keep its siblings.
	}
	return objects, append(findings, keyed.KeepLast(objects)...), nil
}
