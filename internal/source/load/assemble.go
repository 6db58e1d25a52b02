package load

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/source/form"
	"dunnage.dev/dunnage/internal/source/target"
)

// assemble renders the parts and joins them. The bundle is nil if a finding is an error.
func (l *loader) assemble(ctx context.Context) (*bundle.Bundle, error) {
	// If one source is invalid, the others could fail to render only because its CRDs are missing.
	if !l.findings.Refused() {
		if err := l.renderAll(ctx); err != nil {
			return nil, err
		}
	}
	l.reportParts()
	if !l.findings.Refused() {
		l.checkRegenerated()
	}
	if l.findings.Refused() {
		return nil, nil
	}
	patched, err := l.transform(ctx)
	if err != nil || l.findings.Refused() {
		return nil, err
	}
	return l.join(patched)
}

// renderAll renders the parts that need the target. The others were rendered when they were added.
func (l *loader) renderAll(ctx context.Context) error {
	if err := l.checkOptions(); err != nil {
		return err
	}
	l.assignMemoKeys()
	lastMemo, err := l.lastMemo()
	if err != nil {
		return err
	}
	var prepared []*part
	for _, p := range l.parts {
		if !p.renderer.needsTarget() {
			continue
		}
		findings, refusedOrFailed := p.renderer.prepare(ctx, lastMemo[p.memoKey])
		l.report(findings...)
		if err := l.reportRefusal(refusedOrFailed); err != nil {
			return err
		}
		if refusedOrFailed == nil && !findings.Refused() {
			prepared = append(prepared, p)
		}
	}
	// In the second round, a part sees the CRDs of the parts that were rendered after it in the first.
	for range 2 {
		for _, p := range prepared {
			otherAPIs := l.apisOfOthers(p)
			if p.otherAPIs != nil && p.otherAPIs.Equal(otherAPIs) {
				continue
			}
			if err := p.render(ctx, otherAPIs); err != nil {
				return err
			}
		}
	}
	return nil
}

// apisOfOthers returns the APIs that the CRDs of all parts but p define so far.
func (l *loader) apisOfOthers(p *part) target.APIs {
	apis := target.APIs{}
	for _, other := range l.parts {
		if other != p {
			apis = apis.Union(target.Defined(other.out.Objects...))
		}
	}
	return apis
}

// assignMemoKeys numbers the keys that several parts ask for: "chart/app", "chart/app#2".
func (l *loader) assignMemoKeys() {
	uses := map[provenance.Key]int{}
	for _, p := range l.parts {
		key := p.renderer.memoKey()
		uses[key]++
		if key != "" && uses[key] > 1 {
			key += provenance.Key(fmt.Sprintf("#%d", uses[key]))
		}
		p.memoKey = key
	}
}

// lastMemo returns the sections that the last run stored, under the keys of this run's parts.
func (l *loader) lastMemo() (provenance.Memo, error) {
	previous := l.target.Previous.Bundle
	if previous == nil {
		return nil, nil
	}
	memo, err := provenance.DecodeMemo(previous.Memo)
	if err != nil {
		return nil, fmt.Errorf("read the state that the last run stored: %w", err)
	}
	// If the release's only chart is renamed, it keeps its values.
	charts := slices.DeleteFunc(slices.Clone(l.parts), func(p *part) bool { return p.memoKey.Form() != provenance.HelmChart })
	lastCharts := memo.Keys(provenance.HelmChart)
	if len(charts) == 1 && len(lastCharts) == 1 {
		memo[charts[0].memoKey] = memo[lastCharts[0]]
	}
	return memo, nil
}

// reportParts reports the findings of each part, and each part that has no objects. A chart reports that itself.
func (l *loader) reportParts() {
	allRendered := !l.findings.Refused()
	for _, p := range l.parts {
		l.report(p.findings...)
		rendered := allRendered || !p.renderer.needsTarget()
		if rendered && p.form != form.Chart && len(p.out.Objects) == 0 && !p.findings.Refused() {
			l.report(refusal.New(code.EmptySource, p.name, "contains no objects", "Check the path. To remove a release, delete it.").Finding)
		}
	}
}

// join makes one bundle of the parts, and applies the rules of each dunnage.yaml to it.
func (l *loader) join(patched transformed) (*bundle.Bundle, error) {
	b := &bundle.Bundle{Objects: patched.objects, Sources: l.sources()}
	l.inputs().AttachTo(b.Sources)
	memo := provenance.Memo{}
	var notes []string
	var details provenance.Details
	for _, p := range l.parts {
		b.RuntimeKinds = append(b.RuntimeKinds, p.out.RuntimeKinds...)
		if strings.TrimSpace(p.out.Notes) != "" {
			notes = append(notes, strings.Trim(p.out.Notes, "\n")+"\n")
		}
		if p.out.chart != nil {
			chart := *p.out.chart
			chart.Key = p.memoKey
			details = append(details, chart)
		}
		if p.out.Memo != nil {
			memo[p.memoKey] = p.out.Memo
		}
	}
	if patched.memo != nil {
		memo[provenance.PatchedKey] = patched.memo
	}
	b.Notes = strings.Join(notes, "\n")
	for _, p := range l.projects {
		b.RuntimeKinds = append(b.RuntimeKinds, p.Kinds()...)
		b.RequiredKinds = append(b.RequiredKinds, p.RequiredKinds()...)
		l.report(p.Annotate(b.Objects, l.target.Namespace)...)
	}
	var err error
	b.Details, err = details.Encode()
	if err != nil {
		return nil, err
	}
	b.Memo, err = memo.Encode()
	return b, err
}

// sources lists what was read. A patch is downloaded before the sources, but the first location stands for the bundle in a list.
func (l *loader) sources() []bundle.Source {
	var sources, patches []bundle.Source
	for _, source := range slices.Concat(l.local, l.fetcher.Sources) {
		if l.patching.has(source.Location) {
			patches = append(patches, source)
		} else {
			sources = append(sources, source)
		}
	}
	return append(sources, patches...)
}
