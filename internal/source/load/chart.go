package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/release/inputs"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/helm"
	"dunnage.dev/dunnage/internal/source/sops"
	"dunnage.dev/dunnage/internal/source/target"
	"dunnage.dev/dunnage/plan"
)

// chartRenderer is the renderer of a Helm chart.
type chartRenderer struct {
	loader *loader
	chart  *helm.Chart
	entry  entry
	// route is how the chart was fetched. Its values files and schemas are fetched in the same way.
	route fetch.Route

	// prepare sets the rest.
	release       *helm.Release
	valuesRead    []inputs.Values
	valueFindings plan.Findings
	// encrypted has those of the values that SOPS had encrypted, in plain text.
	encrypted helm.Values
	// fromSecrets has those that the controller has read from Secrets.
	fromSecrets helm.Values
}

func (l *loader) readChart(ctx context.Context, at folder.Path, e entry) (renderer, error) {
	chart, err := helm.Load(ctx, at, &l.fetcher)
	if err != nil {
		return nil, err
	}
	return &chartRenderer{loader: l, chart: chart, entry: e, route: l.fetcher.Route}, nil
}

func (*chartRenderer) needsTarget() bool { return true }

func (r *chartRenderer) memoKey() provenance.Key {
	return provenance.HelmChart.Key(cmp.Or(r.entry.ReleaseName, r.chart.Name))
}

func (r *chartRenderer) prepare(ctx context.Context, lastMemo []byte) (plan.Findings, error) {
	l, options := r.loader, r.loader.opts.Chart
	l.fetcher.Route = r.route
	for _, version := range []string{r.entry.Version, options.Version} {
		if !r.chart.Satisfies(version) {
			summary := fmt.Sprintf("is version %s, and %s was asked for", r.chart.Version, version)
			return nil, refusal.New(code.InvalidSource, r.chart.Location, summary, "Name another chart, or leave the version out.")
		}
	}
	previous := l.target.Previous.Bundle
	settings := helm.Settings{
		Target: &l.target, Name: r.entry.ReleaseName, Memo: lastMemo, Now: time.Now(), Adopt: l.opts.Adopt,
		LastRunHadChart: previous != nil && provenance.Parse(previous.Memo).FromChart(),
		Regenerate:      options.Regenerate, RegenerateOnce: r.entry.regenerateOnce,
		Overrides: options.overrides(), APIVersions: options.APIVersions,
	}
	// A stack's file has all the values, so those that Helm or a command line gave earlier are neither carried over nor missed.
	settings.Overrides.Reset = settings.Overrides.Reset || l.declaresAllValues

	var err error
	settings.Values, err = r.entryValues(ctx)
	if err != nil {
		return r.valueFindings, err
	}
	settings.Overrides.Files, err = r.readValues(ctx, folder.Path{}, options.ValueFiles)
	if err != nil || r.valueFindings.Refused() {
		return r.valueFindings, err
	}
	settings.Overrides.Read, err = r.readSetFiles(ctx, options.SetFile)
	if err != nil {
		return r.valueFindings, err
	}
	settings.Encrypted, settings.FromSecrets = r.encrypted, r.fromSecrets
	r.release, err = r.chart.Release(ctx, settings)
	if err == nil {
		l.hide(r.release.Encrypted())
	}
	return r.valueFindings, err
}

func (r *chartRenderer) render(ctx context.Context, otherAPIs target.APIs) (output, plan.Findings, error) {
	rendered, findings, err := r.release.Render(ctx, otherAPIs)
	if err != nil {
		return output{}, findings, err
	}
	out := output{Bundle: *rendered, values: r.valuesRead, regenerated: r.release.Regenerated(), chart: new(r.release.Details())}
	return out, findings, nil
}

// entryValues merges the values that a dunnage.yaml, a stack or a tenant gives for the chart. The result is nil if there are none.
func (r *chartRenderer) entryValues(ctx context.Context) (helm.Values, error) {
	var merged, inline helm.Values
	for _, layer := range r.entry.Layers() {
		files, err := r.readValues(ctx, r.entry.dir, layer.ValueFiles)
		if err != nil {
			return nil, err
		}
		values, set := helm.FromYAML(layer.Values), helm.Overrides{Set: layer.Set, String: layer.SetString}
		if files != nil || layer.Values != nil || len(layer.Set)+len(layer.SetString) > 0 {
			merged, err = set.SetIn(merged.With(files).With(values))
		}
		if refused, ok := errors.AsType[*refusal.Error](err); ok {
			return nil, r.entry.refuse(refused.Finding.Origin.File+" "+refused.Finding.Summary, "Put a backslash before a comma in a value.")
		}
		if layer.Name != "" {
			r.noteValues(layer.Name, false, values)
		} else {
			inline = inline.With(values).With(set.Keys())
		}
	}
	for _, text := range r.entry.valueTexts {
		values, err := r.openValues(ctx, valuesFile{name: text.Name, data: text.Data})
		if err != nil {
			return nil, err
		}
		merged = merged.With(values)
		if text.IsSecret {
			r.fromSecrets = r.fromSecrets.With(values)
		}
		if text.IsFile {
			r.noteValues(text.Name, false, values)
		} else {
			inline = inline.With(values)
		}
	}
	r.noteValues("", false, inline.With(r.loader.opts.Chart.overrides().Keys()))
	return merged, nil
}

// readValues merges the values files that the dunnage.yaml in dir names or, if dir is the zero value, that the caller names.
// The result is nil if there are none.
func (r *chartRenderer) readValues(ctx context.Context, dir folder.Path, names []string) (helm.Values, error) {
	var merged helm.Values
	fromFlag := dir.Disk == ""
	for _, name := range names {
		name = strings.TrimPrefix(name, sops.Prefix)
		data, err := r.loader.readFile(ctx, dir, name)
		if err != nil {
			return nil, err
		}
		downloaded := dir.Root != "" || fetch.IsRemote(name)
		if !fromFlag && !fetch.IsRemote(name) {
			name = dir.Join(name).Name
		}
		values, err := r.openValues(ctx, valuesFile{name: fetch.Redact(name), data: data, downloaded: downloaded})
		if err != nil {
			return nil, err
		}
		merged = merged.With(values)
		r.noteValues(fetch.Redact(name), fromFlag, values)
	}
	return merged, nil
}

func (r *chartRenderer) parseValues(name string, data []byte) helm.Values {
	values, findings := helm.ParseValues(name, data)
	r.valueFindings = append(r.valueFindings, findings...)
	return values
}

// noteValues records the keys of a values file or, if name is empty, of the values that were given inline.
func (r *chartRenderer) noteValues(name string, fromFlag bool, values helm.Values) {
	if name != "" || len(values) > 0 {
		r.valuesRead = append(r.valuesRead, inputs.Values{Name: name, Chart: r.chart.Name, Flag: fromFlag, Keys: inputs.KeysOf(values)})
	}
}
