package load

import (
	"slices"

	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/inputs"
	"dunnage.dev/dunnage/internal/source/fetch"
)

// inputs describes the sources and values of this run, so that the next run can notice if one is missing.
func (l *loader) inputs() inputs.Inputs {
	chart := l.opts.Chart
	in := inputs.Inputs{Flags: inputs.FlagsOf(chart.overrides().Keys()), Reset: chart.ResetValues && len(chart.ValueFiles) == 0}
	in.Decrypted = l.decrypted
	for _, name := range l.opts.PatchFiles {
		in.Patches = append(in.Patches, fetch.Redact(name))
	}
	if len(l.opts.PostRenderer) > 0 {
		in.Patches = append(in.Patches, l.opts.PostRenderer[0])
	}
	for _, group := range l.patching.ofProjects {
		in.ProjectPatches += len(group.patches)
	}
	for _, p := range l.parts {
		in.Sources = append(in.Sources, inputs.NewSource(p.name, p.out.Objects, p.out.fileHasContent))
		in.Values = append(in.Values, p.out.values...)
	}
	if !chart.ReuseValues || l.target.Previous.Bundle == nil {
		return in
	}
	// The values are reused, so the flags and files of the last run are still in effect.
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
