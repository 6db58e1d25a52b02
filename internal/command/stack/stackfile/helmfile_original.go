package stackfile

import (
	"encoding/json"
	"io/fs"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	yaml3 "go.yaml.in/yaml/v3"

	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/helm"
)

// maxSearched bounds the entries of a folder that are looked at, since a helmfile may lie at the root of a large repository.
const maxSearched = 20_000

// respelled matches what "helmfile build" prints for a word that Helm reads as a boolean, and for a date.
var respelled = regexp.MustCompile(`^(?:(y|Y|n|N|yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF)|(\d{4}-\d\d-\d\d)T00:00:00Z)$`)

// doubtfulFields returns the fields that Helm may read otherwise in the file that they came from.
// A value in the helmfile itself is not among them: helmfile respells that for Helm too.
func (h *helmfile) doubtfulFields(values map[string]any) (fields []string) {
	eachText(values, "", func(field, text string) {
		match := respelled.FindStringSubmatch(text)
		if match == nil {
			return
		}
		key := regexp.QuoteMeta(field[strings.LastIndex(field, ".")+1:])
		inline := regexp.MustCompile(`\b` + key + `["']?:\s*["']?` + match[1] + match[2] + `\b`)
		if !inline.Match(h.text()) {
			fields = append(fields, field)
		}
	})
	return fields
}

// text returns the helmfile before it was built, or nothing if that is not on this machine.
func (h *helmfile) text() []byte {
	data, _ := folder.Local(h.source).Read()
	return data
}

// original returns the file that helmfile has embedded as these values, or "" if that cannot be told.
// It looks at the files that the helmfile names, and at those below its folder.
func (h *helmfile) original(values map[string]any) string {
	if h.originals == nil {
		h.originals = h.indexFiles()
	}
	key, _ := json.Marshal(values) // The parser gives only what JSON can express.
	files := h.originals[string(key)]
	differsForHelm := func(other string) bool { return !reflect.DeepEqual(asHelmReads(files[0]), asHelmReads(other)) }
	if len(files) == 0 || slices.ContainsFunc(files[1:], differsForHelm) {
		return ""
	}
	return files[0]
}

// indexFiles lists YAML and JSON files by their content as helmfile reads it.
func (h *helmfile) indexFiles() map[string][]string {
	names := regexp.MustCompile(`[\w./-]+\.(ya?ml|json)\b`).FindAllString(string(h.text()), -1)
	for i, name := range names {
		names[i] = h.path(name)
	}
	index := map[string][]string{}
	for _, name := range append(names, filesBelow(h.path("."))...) {
		if !folder.IsManifest(strings.TrimSuffix(name, ".enc")) || !folder.Local(name).IsFile() {
			continue
		}
		var values map[string]any
		data, err := folder.Local(name).Read()
		if err != nil || yaml3.Unmarshal(data, &values) != nil {
			continue
		}
		if key, err := json.Marshal(values); err == nil {
			index[string(key)] = append(index[string(key)], name)
		}
	}
	return index
}

func asHelmReads(file string) helm.Values {
	data, _ := folder.Local(file).Read() // It has just been read.
	values, _ := helm.ParseValues(file, data)
	return values
}

// filesBelow lists a folder's files, except for those in hidden folders and those that cannot be listed.
func filesBelow(root string) (files []string) {
	seen := 0
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error {
		seen++
		switch {
		case entry == nil || seen > maxSearched:
			return fs.SkipAll
		case !entry.IsDir():
			files = append(files, path)
		case path != root && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		}
		return nil
	})
	return files
}
