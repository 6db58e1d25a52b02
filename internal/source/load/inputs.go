package load

import (
	"slices"

	"dunnage.dev/dunnage/internal/release/inputs"
)

// noteValues records a values file of a chart or, with no name, values that were given in place.
func (l *loader) noteValues(p *part, name string, fromFlag bool, values map[string]any) {
	if name != "" || len(values) > 0 {
		l.values = append(l.values, inputs.Values{Name: name, Chart: p.chart.Name, Flag: fromFlag, Keys: inputs.KeysOf(values)})
	}
}

// inputs describes what this run was given.
func (l *loader) inputs() inputs.Inputs {
	chart := l.opts.Chart
	in := inputs.Inputs{Values: l.values, Reset: chart.ResetValues && len(chart.ValueFiles) == 0}
	for _, p := range l.parts {
		in.Sources = append(in.Sources, inputs.NewSource(p.name, p.out.Objects))
	}
	if !chart.ReuseValues || l.target.Previous.Bundle == nil {
		return in
	}
	// The files of the last run are still in effect.
	for _, file := range inputs.Of(l.target.Previous.Bundle.Sources).Values {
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
