package inputs

import (
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
)

// Gaps names the inputs of the last run that this run lacks.
type Gaps struct {
	MissingSources, MissingFiles, EmptyFiles []string
	// ReplacedFiles are missing too, but a new file is given in their place, or most of their keys are now set elsewhere.
	ReplacedFiles []string
	// EmptyManifests are files of a source folder that had content.
	EmptyManifests []string
	// MissingPatches are files of --patch, or a post-renderer.
	MissingPatches []string
	// MissingFlags counts the values that --set and its like gave, and that nothing gives in their place.
	MissingFlags int
}

// Compare finds what a bundle lacks of the inputs of the last run.
func Compare(last Inputs, b *bundle.Bundle) (gaps Gaps) {
	now := Of(b.Sources)
	if len(now.Sources) == 0 {
		return gaps // A program built the bundle, and nothing is known of its inputs.
	}
	gaps.MissingSources = now.missingSources(last, sets.New(objectHashes(b.Objects)...))
	gaps.EmptyManifests, gaps.MissingFlags = now.emptiedSince(last), now.countMissingFlags(last)
	gaps.MissingPatches = now.MissingPatches(last)
	successors := now.successors(last)
	for i, file := range last.Values {
		wasReset := file.Flag && now.Reset
		if file.Name == "" || len(file.Keys) == 0 || wasReset {
			continue
		}
		moved := now.shareMoved(file, last)
		next, given := successors[i]
		same := given && isSameFile(file, next)
		movedAndEdited := given && moved >= 0.5 && baseName(file.Name) == baseName(next.Name)
		switch {
		case moved == 1, same && len(next.Keys) > 0, movedAndEdited: // Nothing is missing.
		case same:
			gaps.EmptyFiles = append(gaps.EmptyFiles, file.Name)
		case len(next.Keys) > 0, moved >= 0.5:
			gaps.ReplacedFiles = append(gaps.ReplacedFiles, file.Name)
		default:
			gaps.MissingFiles = append(gaps.MissingFiles, file.Name)
		}
	}
	return gaps
}

// MissingPatches names the files of --patch, and the post-renderer, that the last run had and that nothing replaces in this one.
// A file of a new name replaces one, and a new patch in a dunnage.yaml does too.
func (in Inputs) MissingPatches(last Inputs) []string {
	notIn := func(names, others []string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			return slices.ContainsFunc(others, func(other string) bool { return clean(other) == clean(name) })
		})
	}
	missing, added := notIn(last.Patches, in.Patches), notIn(in.Patches, last.Patches)
	replacements := len(added) + max(0, in.ProjectPatches-last.ProjectPatches)
	builtByProgram := len(in.Sources) == 0
	if builtByProgram || len(missing) <= replacements {
		return nil
	}
	return slices.DeleteFunc(missing, func(name string) bool {
		return slices.ContainsFunc(added, func(moved string) bool { return baseName(moved) == baseName(name) })
	})
}

// Differ reports whether two runs' inputs differ in more than their order and the folders that they are in.
func Differ(a, b Inputs) bool { return !slices.Equal(a.outline(), b.outline()) }

func (in Inputs) outline() []string {
	lines := []string{fmt.Sprint(in.Flags, in.ProjectPatches)}
	for _, name := range in.Patches {
		lines = append(lines, "patch "+baseName(name))
	}
	for _, source := range in.Sources {
		lines = append(lines, fmt.Sprint(baseName(source.Name), source.Objects, source.Files))
	}
	for _, file := range in.Values {
		if file.Name != "" {
			lines = append(lines, fmt.Sprint(baseName(file.Name), file.Chart, file.Flag, file.Keys))
		}
	}
	slices.Sort(lines)
	return lines
}

// successors pairs each values file of the last run, by its index, with the one that takes its place. The surest
// signs go first, and a file takes the place of only one, so that renaming one file does not hide that another is missing.
func (in Inputs) successors(last Inputs) map[int]Values {
	pairs, unpaired := map[int]Values{}, slices.Clone(in.Values)
	for _, succeeds := range []func(old, next Values) bool{
		func(old, next Values) bool { return clean(old.Name) == clean(next.Name) },
		isSameFile,
		func(old, next Values) bool { return baseName(old.Name) == baseName(next.Name) },
		func(old, next Values) bool { return sets.New(old.Keys...).HasAny(next.Keys...) },
		func(old, _ Values) bool { return len(old.Keys) > 0 },
	} {
		for i, old := range last.Values {
			_, paired := pairs[i]
			j := slices.IndexFunc(unpaired, func(next Values) bool {
				return next.Name != "" && next.Chart == old.Chart && succeeds(old, next)
			})
			if old.Name != "" && !paired && j >= 0 {
				pairs[i] = unpaired[j]
				unpaired = slices.Delete(unpaired, j, j+1)
			}
		}
	}
	return pairs
}

// versionNumber matches the version in a name such as values-v1.12.0.yaml.
var versionNumber = regexp.MustCompile(`\d+(\.\d+)+`)

// isSameFile reports whether two names are the same file. It is also true for an absolute and a relative path,
// and for names that differ only in a version number.
func isSameFile(old, next Values) bool {
	a, b := versionNumber.ReplaceAllString(clean(old.Name), "0"), versionNumber.ReplaceAllString(clean(next.Name), "0")
	return a == b || isAbsoluteOf(a, b) || isAbsoluteOf(b, a)
}

func isAbsoluteOf(name, relative string) bool {
	isAbsolute := path.IsAbs(name) || filepath.IsAbs(name)
	return isAbsolute && strings.HasSuffix(name, path.Clean("/"+relative))
}

// emptiedSince names the files of source folders that had content in the last run, and have none now.
func (in Inputs) emptiedSince(last Inputs) (names []string) {
	for _, source := range in.Sources {
		for _, file := range source.Empty {
			hadContent := func(before Source) bool {
				mayBeSame := clean(before.Name) == clean(source.Name) || !last.hasSource(source.Name)
				return mayBeSame && slices.Contains(before.Files, hash(file))
			}
			if slices.ContainsFunc(last.Sources, hadContent) {
				names = append(names, path.Join(clean(source.Name), file))
			}
		}
	}
	return names
}

// countMissingFlags counts the --set values of the last run that this run lacks.
// A flag that now has another value, or that has moved into a file, is not missing.
func (in Inputs) countMissingFlags(last Inputs) (count int) {
	onlySampled := len(in.Flags) == maxKeys
	if in.Reset || onlySampled {
		return 0
	}
	for path, key := range last.Flags {
		if in.Flags[path] == "" && !in.givesInPlaceOfFlag(path, key, last) {
			count++
		}
	}
	return count
}

// givesInPlaceOfFlag reports whether a file gives what a flag gave. A boolean's key tells that the value is the
// same. For another value, the file must have gained the key, or else the flag was there to override the file.
func (in Inputs) givesInPlaceOfFlag(path, key string, last Inputs) bool {
	isBoolean := key != path
	return slices.ContainsFunc(in.Values, func(v Values) bool {
		before, _ := last.find(v)
		overridden := !isBoolean && v.Name != "" && slices.Contains(before.Keys, key)
		return slices.Contains(v.Keys, key) && !overridden
	})
}

// missingSources names the sources of the last run that this run lacks. A source is not missing if it has moved, so that its
// objects are still in the bundle, or if a new source replaces it. It is if only a part of it is given, such as deploy/crds for deploy.
func (in Inputs) missingSources(last Inputs, objects sets.Set[string]) (names []string) {
	replacements := in.countNewSources(last)
	for _, source := range last.Sources {
		onlyPart := slices.ContainsFunc(in.Sources, func(s Source) bool { return isBelow(s.Name, source.Name) && !last.hasSource(s.Name) })
		switch {
		case in.hasSource(source.Name):
		case onlyPart:
			names = append(names, source.Name)
		case objects.HasAny(source.Objects...):
		case replacements > 0:
			replacements--
		default:
			names = append(names, source.Name)
		}
	}
	return names
}

// countNewSources counts the sources that the last run had neither by their names nor by their objects.
func (in Inputs) countNewSources(last Inputs) (count int) {
	known := sets.New[string]()
	for _, source := range last.Sources {
		known.Insert(source.Objects...)
	}
	for _, source := range in.Sources {
		if !last.hasSource(source.Name) && !known.HasAny(source.Objects...) {
			count++
		}
	}
	return count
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

// shareMoved returns the share of a file's keys that have moved: to a file of a new name, into another
// file, or to --set. A key that another file has set all along does not count, since this file overrode it.
func (in Inputs) shareMoved(file Values, last Inputs) float64 {
	gained, sampled := sets.New[string](), file.Keys
	for _, v := range in.Values {
		before, _ := last.find(v)
		gained.Insert(sets.New(v.Keys...).Delete(before.Keys...).UnsortedList()...)
		if len(v.Keys) == maxKeys && !slices.Equal(v.Keys, before.Keys) {
			// Only the lowest hashes of v are known, so a higher one may or may not have moved there.
			sampled = slices.DeleteFunc(slices.Clone(sampled), func(key string) bool { return key > v.Keys[maxKeys-1] })
		}
	}
	moved := gained.Intersection(sets.New(sampled...)).Len()
	return float64(moved) / float64(max(len(sampled), 1))
}

func clean(name string) string { return path.Clean(strings.ReplaceAll(name, `\`, "/")) }

func baseName(name string) string { return path.Base(clean(name)) }

func isBelow(name, folder string) bool { return strings.HasPrefix(clean(name), clean(folder)+"/") }
