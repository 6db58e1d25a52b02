package load

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/release/inputs"
	"dunnage.dev/dunnage/internal/source/form"
	"dunnage.dev/dunnage/internal/source/target"
	"dunnage.dev/dunnage/plan"
)

// renderer turns a source that has been read into objects. Each form implements it, and is listed in readerOf.
type renderer interface {
	// needsTarget reports whether the objects depend on the cluster, on the other sources or on the last run.
	// If not, render is called once, as soon as the source has been read, and prepare is not called.
	needsTarget() bool
	// memoKey names the section of the bundle's memo in which the source stores its state. It is empty if there is none.
	memoKey() provenance.Key
	// prepare resolves the source's settings. It is called once, after all sources have been read.
	// lastMemo is the section that the source stored in the last run, or nil.
	prepare(ctx context.Context, lastMemo []byte) (plan.Findings, error)
	// render returns the objects. It is called again if the APIs that the other sources define have changed.
	render(ctx context.Context, otherAPIs target.APIs) (output, plan.Findings, error)
}

// output is what one source adds to the bundle.
type output struct {
	// Bundle's Memo is this source's section alone.
	bundle.Bundle
	// fileHasContent has an entry for each file of a plain source or a kustomization.
	fileHasContent map[string]bool
	// chart is set if the source is a chart.
	chart *provenance.ChartDetails
	// values describes the values files that were read.
	values []inputs.Values
	// regenerated has the entries of ChartOptions.Regenerate that name a value which this source generates.
	regenerated sets.Set[string]
}

// part is one source, and the state of its rendering.
type part struct {
	name     string
	form     form.Form
	renderer renderer
	// memoKey is the renderer's key, made unique among the parts.
	memoKey provenance.Key

	out      output
	findings plan.Findings
	// otherAPIs are those that the latest rendering was given. It is nil until a part that needs the target is rendered.
	otherAPIs target.APIs
}

// addPart adds a source that has been read. Its findings are reported even if another source cannot be read,
// unless rendering it needs the target.
func (l *loader) addPart(ctx context.Context, name string, as form.Form, r renderer) error {
	p := &part{name: name, form: as, renderer: r}
	l.parts = append(l.parts, p)
	if r.needsTarget() {
		return nil
	}
	return p.render(ctx, nil)
}

// render records a refusal among the part's findings, and returns any other error.
func (p *part) render(ctx context.Context, otherAPIs target.APIs) error {
	out, findings, err := p.renderer.render(ctx, otherAPIs)
	p.otherAPIs, p.findings = otherAPIs, findings
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		p.findings = append(p.findings, refused.Finding)
		return nil
	}
	if err != nil {
		return err
	}
	p.out = out
	return nil
}

func (l *loader) countParts(of form.Form) (count int) {
	for _, p := range l.parts {
		if p.form == of {
			count++
		}
	}
	return count
}
