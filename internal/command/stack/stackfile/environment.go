package stackfile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/form"
	"dunnage.dev/dunnage/internal/source/project"
)

// defaultEnvironment is used if none is asked for. A file need not have it.
const defaultEnvironment = "default"

// applyEnvironment applies the overrides of the chosen environment. It checks those of the others too, so that a mistake
// in production's shows on the first run anywhere.
func (r *reader) applyEnvironment(environments map[string]environment, at place) {
	chosen := cmp.Or(r.opts.Environment, defaultEnvironment)
	names := slices.Sorted(maps.Keys(environments))
	r.checkEnvironment(names, at)
	var changes []func()
	for _, name := range names {
		found := r.changesOf(environments[name], at.key(name))
		if name == chosen {
			changes = found
			r.file.Context, r.file.ContextOrigin = environments[name].Context, at.key(name).key("context").origin()
		}
	}
	for _, change := range changes {
		change()
	}
}

func (r *reader) checkEnvironment(names []string, at place) {
	asked := r.opts.Environment
	if asked == "" || asked == defaultEnvironment || slices.Contains(names, asked) {
		return
	}
	hint := "The file has no environments."
	if len(names) > 0 {
		hint = "Its environments are " + strings.Join(names, ", ") + "."
	}
	r.refuse(at, fmt.Sprintf("the stack has no environment %q", asked), hint)
}

// changesOf checks an environment, and returns what it would do to the entries.
func (r *reader) changesOf(env environment, at place) (changes []func()) {
	seen := map[*entry]bool{}
	for _, name := range slices.Sorted(maps.Keys(env.Releases)) {
		o, at := env.Releases[name], at.key("releases").key(name)
		e := r.find(name, at)
		if e == nil {
			continue
		}
		if seen[e] {
			r.refuse(at, fmt.Sprintf("the environment has the release %s twice", e.id()), "Join the two.")
		}
		seen[e] = true
		changes = append(changes, func() { e.Enabled = cmp.Or(o.Enabled, e.Enabled) })
		for i, spec := range o.Patches {
			at := at.key("patches").item(i)
			if err := spec.Check(); err != nil {
				r.refuseMissing(at, err.Error(), formatHint)
				continue
			}
			changes = append(changes, func() { e.addPatch(spec, at) })
		}
		if o.chartOverride.isSet() {
			source := r.onlyChart(e, at)
			changes = append(changes, func() { o.applyTo(source) })
		}
		for _, key := range slices.Sorted(maps.Keys(o.Sources)) {
			source := r.sourceNamed(e, key, at.key("sources").key(key))
			changes = append(changes, func() { o.Sources[key].applyTo(source) })
		}
	}
	return changes
}

func (o chartOverride) isSet() bool { return o.Version != "" || len(o.ValueFiles)+len(o.Values) > 0 }

// applyTo does nothing if the source was not found.
func (o chartOverride) applyTo(source *project.Source) {
	if source == nil {
		return
	}
	source.Version = cmp.Or(o.Version, source.Version)
	if len(o.ValueFiles)+len(o.Values) > 0 {
		source.Overlays = append(source.Overlays, project.Overlay{ValueFiles: o.ValueFiles, Values: o.Values})
	}
}

func (r *reader) onlyChart(e *entry, at place) *project.Source {
	charts := sourcesWhere(e, func(s project.Source) bool { return len(e.Sources) == 1 || r.mayBeChart(s) })
	if len(charts) == 1 {
		return charts[0]
	}
	if len(e.Sources) > 0 { // Otherwise that is reported.
		r.refuse(at, fmt.Sprintf("values and a version need exactly one chart, and %d sources of %s may be one", len(charts), e.Name),
			"Put them under sources: {LOCATION: {...}}.")
	}
	return nil
}

// mayBeChart tells from a source's settings, its spelling or its folder. It fetches nothing.
func (r *reader) mayBeChart(s project.Source) bool {
	local, _ := r.file.dir.Resolve(s.Location) // Only a download can refuse a path.
	switch {
	case s.ForChart():
		return true
	case local.IsDir():
		found, _ := form.Of(local)
		return found == form.Chart
	}
	return len(s.WatchNamespaces) == 0 && !folder.IsManifest(fetch.Redact(s.Location))
}

func (r *reader) sourceNamed(e *entry, name string, at place) *project.Source {
	found := sourcesWhere(e, func(s project.Source) bool { return name == s.Location || name == s.ReleaseName })
	if len(found) == 1 {
		return found[0]
	}
	r.refuse(at, fmt.Sprintf("%q names %d sources of %s, and must name one", fetch.Redact(name), len(found), e.Name),
		"Write the source's releaseName, or its location as the release has it.")
	return nil
}

func sourcesWhere(e *entry, matches func(project.Source) bool) (found []*project.Source) {
	for i, s := range e.Sources {
		if matches(s) {
			found = append(found, &e.Sources[i])
		}
	}
	return found
}
