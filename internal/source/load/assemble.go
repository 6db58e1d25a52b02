package load

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/source/helm"
	"dunnage.dev/dunnage/internal/source/olm"
	"dunnage.dev/dunnage/internal/source/target"
	"dunnage.dev/dunnage/plan"
)

// part is what one source adds to the bundle.
type part struct {
	name     string
	out      bundle.Bundle
	findings plan.Findings
	// files tells for each file of a plain source whether it has content.
	files map[string]bool

	// The rest is for a chart or an OLM bundle, whose objects depend on the
	// cluster, the other parts and the last run.
	entry    entry
	chart    *helm.Chart
	release  *helm.Release
	operator *olm.Bundle
	key      string // Of its memo in the bundle's.
	render   func(context.Context, target.APIs) (*bundle.Bundle, plan.Findings, error)
	saw      target.APIs
}

// memos is the form of bundle.Bundle.Memo.
type memos map[string]json.RawMessage

// assemble renders the parts and joins them.
func (l *loader) assemble(ctx context.Context) (*bundle.Bundle, error) {
	// Where a source is missing, what is wrong with the others may follow from that.
	if !l.findings.Refused() {
		if err := l.renderAll(ctx); err != nil {
			return nil, err
		}
	}
	b := &bundle.Bundle{Sources: slices.Concat(l.local, l.fetcher.Sources)}
	kept, complete := memos{}, !l.findings.Refused()
	var notes []string
	for _, p := range l.parts {
		if l.findings = append(l.findings, p.findings...); len(p.out.Objects) == 0 && !p.findings.Refused() && (complete || p.key == "") {
			l.findings = append(l.findings, refusal.New(code.EmptySource, p.name, "holds no objects", "Check the path. To remove a release, delete it.").Finding)
		}
		b.Objects, b.RuntimeKinds = append(b.Objects, p.out.Objects...), append(b.RuntimeKinds, p.out.RuntimeKinds...)
		if text := strings.Trim(p.out.Notes, "\n"); strings.TrimSpace(text) != "" {
			notes = append(notes, text+"\n")
		}
		if p.out.Memo != nil {
			kept[p.key] = p.out.Memo
		}
	}
	if !l.findings.Refused() {
		l.checkRegenerated()
	}
	if l.findings.Refused() {
		return nil, nil
	}
	l.inputs().AttachTo(b.Sources)
	for _, p := range l.projects {
		b.RuntimeKinds, b.RequiredKinds = append(b.RuntimeKinds, p.Kinds()...), append(b.RequiredKinds, p.RequiredKinds()...)
		l.findings = append(l.findings, p.Annotate(b.Objects, l.target.Namespace)...)
	}
	b.Notes = strings.Join(notes, "\n")
	var err error
	if len(kept) > 0 {
		b.Memo, err = json.Marshal(kept)
	}
	return b, err
}

func (l *loader) renderAll(ctx context.Context) error {
	if err := l.checkOptions(); err != nil {
		return err
	}
	last, err := l.lastMemos()
	if err != nil {
		return err
	}
	for _, p := range l.parts {
		if p.key != "" {
			if err := l.keep(l.prepare(ctx, p, last[p.key])); err != nil {
				return err
			}
		}
	}
	// In the second round, a part sees the kinds of those that came after it.
	for range 2 {
		for _, p := range l.parts {
			if err := l.renderPart(ctx, p); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *loader) renderPart(ctx context.Context, p *part) error {
	if p.render == nil {
		return nil
	}
	beside := target.APIs{}
	for _, other := range l.parts {
		if other != p {
			beside = beside.Union(target.Defined(other.out.Objects...))
		}
	}
	if p.saw != nil && p.saw.Equal(beside) {
		return nil
	}
	out, findings, err := p.render(ctx, beside)
	p.saw, p.findings = beside, findings
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		p.findings = append(p.findings, refused.Finding)
		return nil
	} else if err != nil {
		return err
	}
	p.out = *out
	return nil
}

// lastMemos gives each part a key of its own, and returns what the last run kept under those keys.
func (l *loader) lastMemos() (memos, error) {
	last := memos{}
	if previous := l.target.Previous.Bundle; previous != nil && len(previous.Memo) > 0 {
		if err := json.Unmarshal(previous.Memo, &last); err != nil {
			return nil, fmt.Errorf("read what the last run kept: %w", err)
		}
	}
	var charts, lastCharts []string
	count := map[string]int{}
	for _, p := range l.parts {
		if count[p.key]++; p.key != "" && count[p.key] > 1 {
			p.key += fmt.Sprintf("#%d", count[p.key])
		}
		if p.chart != nil {
			charts = append(charts, p.key)
		}
	}
	for key := range last {
		if strings.HasPrefix(key, provenance.ChartKey) {
			lastCharts = append(lastCharts, key)
		}
	}
	if len(charts) == 1 && len(lastCharts) == 1 {
		last[charts[0]] = last[lastCharts[0]] // A chart that is renamed keeps its values.
	}
	return last, nil
}
