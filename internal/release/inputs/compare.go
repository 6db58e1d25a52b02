package inputs

import (
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
)

// Gaps names the inputs of the last run that this run lacks.
type Gaps struct {
	MissingSources, MissingFiles, EmptyFiles []string
	// ReplacedFiles are missing too, but most of their keys are now set elsewhere.
	ReplacedFiles []string
}

// Compare finds what a bundle lacks of the inputs of the last run.
func Compare(last Inputs, b *bundle.Bundle) (gaps Gaps) {
	now := Of(b.Sources)
	if len(now.Sources) == 0 {
		return gaps // A program built the bundle, and nothing is known of its inputs.
	}
	objects := sets.New(objectHashes(b.Objects)...)
	for _, source := range last.Sources {
		if now.lacksSource(source, last, objects) {
			gaps.MissingSources = append(gaps.MissingSources, source.Name)
		}
	}
	for _, file := range last.Values {
		letGo := file.Flag && now.Reset
		if file.Name == "" || len(file.Keys) == 0 || letGo {
			continue
		}
		moved := now.shareMoved(file, last)
		switch same, given := now.find(file); {
		case moved == 1, len(same.Keys) > 0:
		case given:
			gaps.EmptyFiles = append(gaps.EmptyFiles, file.Name)
		case moved < 0.5:
			gaps.MissingFiles = append(gaps.MissingFiles, file.Name)
		case !now.hasInAnotherFolder(file, last):
			gaps.ReplacedFiles = append(gaps.ReplacedFiles, file.Name)
		}
	}
	return gaps
}

// lacksSource is false for a source that has moved: its objects are still in the bundle.
// It is true where a part of it is named in its place, such as deploy/crds for deploy.
func (in Inputs) lacksSource(source Source, last Inputs, objects sets.Set[string]) bool {
	if in.hasSource(source.Name) {
		return false
	}
	narrowed := slices.ContainsFunc(in.Sources, func(s Source) bool { return isBelow(s.Name, source.Name) && !last.hasSource(s.Name) })
	return narrowed || !objects.HasAny(source.Objects...)
}

func (in Inputs) hasSource(name string) bool {
	return slices.ContainsFunc(in.Sources, func(s Source) bool { return clean(s.Name) == clean(name) })
}

func (in Inputs) find(file Values) (Values, bool) {
	for _, v := range in.Values {
		if v.Chart == file.Chart && clean(v.Name) == clean(file.Name) {
			return v, true
		}
	}
	return Values{}, false
}

func (in Inputs) hasInAnotherFolder(file Values, last Inputs) bool {
	return slices.ContainsFunc(in.Values, func(v Values) bool {
		_, known := last.find(v)
		return !known && path.Base(clean(v.Name)) == path.Base(clean(file.Name))
	})
}

// shareMoved returns the share of a file's keys that have moved: to a file of a new name, into another
// file, or to --set. A key that another file has set all along does not count, since this file overrode it.
func (in Inputs) shareMoved(file Values, last Inputs) float64 {
	gained, sampled := sets.New[string](), file.Keys
	for _, v := range in.Values {
		before, _ := last.find(v)
		gained.Insert(sets.New(v.Keys...).Delete(before.Keys...).UnsortedList()...)
		if len(v.Keys) == maxKeys && !slices.Equal(v.Keys, before.Keys) {
			// Its sample says nothing of higher hashes.
			sampled = slices.DeleteFunc(slices.Clone(sampled), func(key string) bool { return key > v.Keys[maxKeys-1] })
		}
	}
	moved := gained.Intersection(sets.New(sampled...)).Len()
	return float64(moved) / float64(max(len(sampled), 1))
}

func clean(name string) string { return path.Clean(strings.ReplaceAll(name, `\`, "/")) }

func isBelow(name, folder string) bool { return strings.HasPrefix(clean(name), clean(folder)+"/") }
