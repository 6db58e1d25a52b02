// Package inputs describes the sources and values files that a bundle was loaded from, so that
// the next run can tell a forgotten one from a renamed one. It keeps names and short hashes, and no secret.
package inputs

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
)

// These bound the hashes that are kept for one input. The lowest are kept, so two runs sample alike.
const (
	maxKeys    = 64
	maxObjects = 8
	maxFiles   = 256
)

// Inputs are what one run was given.
type Inputs struct {
	Sources []Source `json:"sources,omitempty"`
	Values  []Values `json:"values,omitempty"`
	// Flags has the values that --set and its like gave. It maps the hash of each path to its entry in Values.Keys.
	Flags map[string]string `json:"flags,omitempty"`
	// Reset is set if the user has asked to drop the values that the last run's command line gave.
	Reset bool `json:"reset,omitempty"`
	// Decrypted is set if SOPS had encrypted some of the values. The revision's memo then has those, for later runs to hide.
	Decrypted bool `json:"decrypted,omitempty"`
	// Patches names the files of --patch, and the post-renderer. ProjectPatches counts the patches of each dunnage.yaml.
	Patches        []string `json:"patches,omitempty"`
	ProjectPatches int      `json:"projectPatches,omitempty"`
}

// Source is a location that gave objects.
type Source struct {
	Name string `json:"name"`
	// Objects is a sample of the hashes of its objects' kinds, namespaces and names.
	Objects []string `json:"objects,omitempty"`
	// Files is a sample of the hashes of a folder's files that have content, and Empty names the others. Both go by the path in the folder.
	Files []string `json:"files,omitempty"`
	Empty []string `json:"empty,omitempty"`
}

// Values is a values file or, with no name, values that were given in place, as with --set.
type Values struct {
	Name string `json:"name,omitempty"`
	// Chart is the name of the chart that took them.
	Chart string `json:"chart,omitempty"`
	// Flag is set for a file that the command line named.
	Flag bool `json:"flag,omitempty"`
	// Keys is a sample of the hashes of the paths that it sets.
	Keys []string `json:"keys,omitempty"`
}

// Of returns the inputs that a bundle's sources carry. A bundle that a program built has none.
func Of(sources []bundle.Source) (in Inputs) {
	if len(sources) == 0 || json.Unmarshal([]byte(sources[0].Inputs), &in) != nil {
		return Inputs{}
	}
	return in
}

// AttachTo stores the inputs in a bundle's first source, where Of finds them.
func (in Inputs) AttachTo(sources []bundle.Source) {
	if len(sources) > 0 {
		text, _ := json.Marshal(in) // Inputs has only text and booleans.
		sources[0].Inputs = string(text)
	}
}

// NewSource describes a location and its objects. files tells, for each of its plain files, whether it has content.
func NewSource(name string, objects []bundle.Object, files map[string]bool) Source {
	source := Source{Name: name, Objects: lowest(objectHashes(objects), maxObjects)}
	for _, file := range slices.Sorted(maps.Keys(files)) {
		inFolder := strings.TrimPrefix(clean(file), clean(name)+"/")
		switch {
		case file == name:
		case files[file]:
			source.Files = append(source.Files, hash(inFolder))
		default:
			source.Empty = append(source.Empty, inFolder)
		}
	}
	source.Files = lowest(source.Files, maxFiles)
	return source
}

func objectHashes(objects []bundle.Object) (hashes []string) {
	for _, o := range objects {
		if o.Unstructured != nil {
			hashes = append(hashes, hash(o.GetKind()+"/"+o.GetNamespace()+"/"+o.GetName()))
		}
	}
	return hashes
}

// KeysOf returns the Keys of these values.
func KeysOf(values map[string]any) []string {
	return lowest(slices.Collect(maps.Values(keysByPath("", values))), maxKeys)
}

// FlagsOf returns the Flags of these values.
func FlagsOf(values map[string]any) map[string]string {
	keys, flags := keysByPath("", values), map[string]string{}
	for _, path := range lowest(slices.Collect(maps.Keys(keys)), maxKeys) {
		flags[path] = keys[path]
	}
	return flags
}

// keysByPath counts a boolean's value as a part of its key, since booleans switch objects on and off.
// No other value is hashed: it might be a password that can be guessed.
func keysByPath(prefix string, values map[string]any) map[string]string {
	keys := map[string]string{}
	for key, value := range values {
		path := prefix + "." + key
		switch value := value.(type) {
		case map[string]any:
			maps.Copy(keys, keysByPath(path, value))
		case bool:
			keys[hash(path)] = hash(fmt.Sprint(path, "=", value))
		default:
			keys[hash(path)] = hash(path)
		}
	}
	return keys
}

func hash(text string) string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(text))) }

func lowest(hashes []string, n int) []string {
	slices.Sort(hashes)
	hashes = slices.Compact(hashes)
	return hashes[:min(len(hashes), n)]
}

// WithoutValueDigests returns sources as the history and a status may show them. The digest of a values
// file that was downloaded would confirm a guess at the password in it. A commit stays, since it covers far more.
func WithoutValueDigests(sources []bundle.Source) []bundle.Source {
	in := Of(sources)
	sources = slices.Clone(sources)
	for i, source := range sources {
		isValuesFile := slices.ContainsFunc(in.Values, func(v Values) bool { return v.Name == source.Location })
		mayHavePassword := isValuesFile || slices.Contains(in.Patches, source.Location)
		if mayHavePassword && strings.HasPrefix(source.Resolved, "sha256:") {
			sources[i].Resolved = ""
		}
	}
	return sources
}
