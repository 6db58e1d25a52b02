package load

import (
	"bytes"
	"slices"

	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/inputs"
	"dunnage.dev/dunnage/internal/source/helm"
	"dunnage.dev/dunnage/internal/source/manifest"
)

// noteValues records a values file of a chart or, with no name, values that were given in place.
func (l *loader) noteValues(p *part, name string, fromFlag bool, values map[string]any) {
	if name != "" || len(values) > 0 {
		l.values = append(l.values, inputs.Values{Name: name, Chart: p.chart.Name, Flag: fromFlag, Keys: inputs.KeysOf(values)})
	}
}

// haveContent tells for each file whether it has more than white space. One whose objects are commented out was edited on purpose.
func haveContent(files []manifest.File) map[string]bool {
	has := make(map[string]bool, len(files))
	for _, file := range files {
		has[file.Name] = len(bytes.TrimSpace(file.Data)) > 0
	}
	return has
}

// inputs describes what this run was given.
func (l *loader) inputs() inputs.Inputs {
	chart := l.opts.Chart
	in := inputs.Inputs{Values: l.values, Reset: chart.ResetValues && len(chart.ValueFiles) == 0}
	flags := helm.Overrides{JSON: chart.SetJSON, Set: chart.Set, String: chart.SetString, File: chart.SetFile, Literal: chart.SetLiteral}
	in.Flags = inputs.FlagsOf(flags.Keys())
	for _, p := range l.parts {
		in.Sources = append(in.Sources, inputs.NewSource(p.name, p.out.Objects, p.files))
	}
	if !chart.ReuseValues || l.target.Previous.Bundle == nil {
		return in
	}
	// The flags and files of the last run are still in effect.
	last := inputs.Of(l.target.Previous.Bundle.Sources)
	in.Flags = meta.Merged(last.Flags, in.Flags)
	for _, file := range last.Values {
		given := slices.IndexFunc(in.Values, func(v inputs.Values) bool { return v.Name == file.Name })
		switch {
		case !file.Flag:
		case given < 0:
			in.Values = append(in.Values, file)
		case len(in.Values[given].Keys) == 0:
			in.Values[given] = file
		}
	}
	return in
}
