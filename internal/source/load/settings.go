package load

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/generated"
	"dunnage.dev/dunnage/internal/source/helm"
	"dunnage.dev/dunnage/internal/source/olm"
	"dunnage.dev/dunnage/internal/source/target"
	"dunnage.dev/dunnage/plan"
)

// checkOptions refuses an option that no source would take.
func (l *loader) checkOptions() error {
	charts, operators := 0, 0
	for _, p := range l.parts {
		if p.chart != nil {
			charts++
		} else if p.operator != nil {
			operators++
		}
	}
	switch {
	case l.opts.Chart.needChart() && charts != 1:
		return fmt.Errorf("values, a version and a repository need exactly one chart among the sources, and there are %d; a dunnage.yaml gives each its own", charts)
	case l.opts.Chart.Repo != "" && !l.repoUsed:
		return errors.New("a chart repository is given, and no source is the bare name of a chart")
	case len(l.opts.WatchNamespaces) > 0 && operators == 0:
		return errors.New("namespaces to watch are given, and no source is an OLM bundle")
	}
	return nil
}

// checkRegenerated refuses a request for a new value that no chart could meet, such as one with a mistyped name.
func (l *loader) checkRegenerated() {
	for _, name := range l.opts.Chart.Regenerate {
		met := slices.ContainsFunc(l.parts, func(p *part) bool { return p.release != nil && p.release.Regenerated(name) })
		if !met && name != generated.All {
			l.findings = append(l.findings, refusal.New(code.GeneratedSecret, "", fmt.Sprintf("no chart generates a value for the Secret %s", name),
				"Name it as NAME or NAME/KEY. A value that the chart reads back with lookup cannot be regenerated.").Finding)
		}
	}
}

// prepare gives a chart or an OLM bundle its settings, and what it kept from the last run.
func (l *loader) prepare(ctx context.Context, p *part, memo []byte) error {
	if p.operator != nil {
		s := olm.Settings{Target: &l.target, Watch: p.entry.WatchNamespaces, OwnNamespace: p.entry.ownNamespace, Memo: memo, Now: time.Now(), Publishing: l.opts.Publishing}
		if len(l.opts.WatchNamespaces) > 0 {
			s.Watch = l.opts.WatchNamespaces
		}
		p.render = func(ctx context.Context, beside target.APIs) (*bundle.Bundle, plan.Findings, error) {
			return p.operator.Render(ctx, s, beside)
		}
		return nil
	}
	o := l.opts.Chart
	l.fetcher.Route = p.entry.route
	for _, want := range []string{p.entry.Version, o.Version} {
		if !p.chart.Satisfies(want) {
			return refusal.New(code.InvalidSource, p.name, fmt.Sprintf("is version %s, and %s was asked for", p.chart.Version, want), "Name another chart, or leave the version out.")
		}
	}
	s := helm.Settings{
		Target: &l.target, Name: p.entry.ReleaseName, Memo: memo, Now: time.Now(), Adopt: l.opts.Adopt,
		RanBefore:  l.target.Previous.Bundle != nil && provenance.FromChart(l.target.Previous.Bundle.Memo),
		Regenerate: o.Regenerate, RegenerateOnce: p.entry.regenerateOnce,
	}
	s.Overrides = helm.Overrides{
		JSON: o.SetJSON, Set: o.Set, String: o.SetString, File: o.SetFile, Literal: o.SetLiteral, Reuse: o.ReuseValues, Reset: o.ResetValues,
		Read: func(name string) ([]byte, error) { return l.readFile(ctx, folder.Path{}, name) },
	}
	before := len(l.findings)
	var err error
	if s.Values, err = l.readValues(ctx, p, p.entry.dir, p.entry.ValueFiles); err != nil {
		return err
	}
	inPlace := helm.FromYAML(p.entry.Values)
	if p.entry.Values != nil {
		s.Values = s.Values.With(inPlace)
	}
	for _, text := range p.entry.valueTexts {
		values, findings := helm.ParseValues(text.Name, text.Data)
		s.Values, l.findings = s.Values.With(values), append(l.findings, findings...)
		if text.IsFile {
			l.noteValues(p, text.Name, false, values)
		} else {
			inPlace = inPlace.With(values)
		}
	}
	l.noteValues(p, "", false, inPlace.With(s.Overrides.Keys()))
	if s.Overrides.Files, err = l.readValues(ctx, p, folder.Path{}, o.ValueFiles); err != nil || l.findings[before:].Refused() {
		return err
	}
	release, err := p.chart.Release(ctx, s)
	if err == nil {
		p.render, p.release = release.Render, release
	}
	return err
}

// readValues merges values files. The result is nil if there is none.
func (l *loader) readValues(ctx context.Context, p *part, dir folder.Path, names []string) (merged helm.Values, _ error) {
	for _, name := range names {
		data, err := l.readFile(ctx, dir, name)
		if err != nil {
			return nil, err
		}
		if dir.Disk != "" && !fetch.IsRemote(name) {
			name = dir.Join(name).Name
		}
		values, findings := helm.ParseValues(fetch.Redact(name), data)
		merged, l.findings = merged.With(values), append(l.findings, findings...)
		l.noteValues(p, fetch.Redact(name), dir.Disk == "", values)
	}
	return merged, nil
}
