package stackfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"dunnage.dev/dunnage/internal/source/manifest"
	"dunnage.dev/dunnage/internal/source/project"
)

// anchorPrefix starts a key at the top of the file that is there only to define YAML anchors.
const anchorPrefix = "x-"

func (r *reader) readStackFile(documents []manifest.Settings) {
	if len(documents) == 0 {
		r.refuse(r.whole(), "is empty", "If a command such as helmfile wrote it, see whether that failed.")
		return
	}
	if len(documents) > 1 {
		r.refuse(place{locate: documents[1].Locate}, "is a second document, and a stack file has only one", "Put all releases into one list.")
	}
	top, fields := place{locate: documents[0].Locate}, documents[0].Fields
	maps.DeleteFunc(fields, func(key string, _ any) bool { return strings.HasPrefix(key, anchorPrefix) })
	var d document
	misfits := project.Decode(fields, &d)
	r.refuseMistakes(top, misfits)
	r.misfits = misfits

	r.file.Name = d.Name
	if d.Name != "" && len(validation.IsDNS1123Subdomain(d.Name)) > 0 {
		r.refuse(top.key("name"), fmt.Sprintf("%q cannot be the name of a stack", d.Name), "Use lower-case letters, digits, '-' and '.'.")
	}
	if len(d.Releases) == 0 {
		r.refuseMissing(top.key("releases"), "has no releases", formatHint)
	}
	for i, e := range d.Releases {
		at := top.key("releases").item(i)
		if e == nil {
			r.refuseMissing(at, "a release needs a name and sources", formatHint)
			continue
		}
		r.addEntry(e, at)
	}
	r.applyEnvironment(d.Environments, top.key("environments"))
	for _, e := range r.file.entries {
		if e.isEnabled() && len(e.Sources) == 0 {
			r.refuseMissing(e.at.key("sources"), fmt.Sprintf("the release %s has no sources", e.Name), "Add sources: [LOCATION].")
		}
		for _, m := range e.Check() {
			r.refuseMissing(e.placeOf(m.Field), m.Summary, formatHint)
		}
	}
}

func (f *faults) refuseMistakes(at place, mistakes []project.Mistake) {
	for _, m := range mistakes {
		hint := formatHint
		if len(m.Keys) > 0 {
			hint = fmt.Sprintf("The keys here are %s; %s", strings.Join(m.Keys, ", "), formatHint)
		}
		f.refuse(at.key(m.Field), m.Summary, hint)
	}
}

// refuseMissing is refuse, unless the field only seems to be missing because it was reported for its type.
func (r *reader) refuseMissing(at place, summary, hint string) {
	isExplained := slices.ContainsFunc(r.misfits, func(m project.Mistake) bool {
		isAtOrBelow := m.Field == at.field || strings.HasPrefix(m.Field, at.field+".")
		return isAtOrBelow && len(m.Keys) == 0
	})
	if !isExplained {
		r.refuse(at, summary, hint)
	}
}
