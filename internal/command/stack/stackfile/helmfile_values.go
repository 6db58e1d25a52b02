package stackfile

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/helm"
	"dunnage.dev/dunnage/internal/source/project"
	"dunnage.dev/dunnage/internal/source/sops"
	"dunnage.dev/dunnage/plan"
)

// reference matches what helmfile's vals looks up in a secret store when it syncs, such as ref+vault://shop#/password.
var reference = regexp.MustCompile(`ref\+[a-z0-9]+://`)

// overlays returns the release's values in helmfile's order of precedence.
func (c *conversion) overlays() []project.Overlay {
	overlays := slices.Concat(c.valuesOf("values", c.Values), c.valuesOf("secrets", c.Secrets))
	var set project.Overlay
	var fromFiles []string
	for i, value := range c.Set {
		at := c.at.key("set").item(i)
		if value.Value == "" && value.File != "" {
			fromFiles = append(fromFiles, c.setFromFile(value, at))
		} else {
			set.Set = append(set.Set, c.flagOf(value, at)...)
		}
	}
	for i, value := range c.SetString {
		set.SetString = append(set.SetString, c.flagOf(value, c.at.key("setString").item(i))...)
	}
	set.SetString = append(set.SetString, fromFiles...)
	if len(set.Set)+len(set.SetString) > 0 {
		overlays = append(overlays, set)
	}
	return overlays
}

func (c *conversion) valuesOf(key string, items []any) (overlays []project.Overlay) {
	for i, item := range items {
		at := c.at.key(key).item(i)
		switch item := item.(type) {
		case nil:
		case string:
			if name := c.valuesFile(c.ValuesPathPrefix+item, at); name != "" {
				overlays = append(overlays, project.Overlay{ValueFiles: []string{name}})
			}
		case map[string]any:
			overlays = append(overlays, c.embedded(item, fmt.Sprintf("%s[%d] of the helmfile", key, i), at))
		default:
			c.refuse(at, "an item of "+key+" must be a file, or keys with values", "Correct the helmfile.")
		}
	}
	return overlays
}

// valuesFile returns the path of a file that "helmfile build" has not embedded, or "" if it is not to be read.
func (c *conversion) valuesFile(name string, at place) string {
	const embed = "Build with --embed-values."
	if fetch.IsRemote(name) || strings.Contains(name, "::") {
		c.refuse(at, "helmfile has not fetched these values", embed)
		return ""
	}
	if isTemplate(name) {
		c.refuseTemplate(at, name, embed)
		return ""
	}
	path := c.onlyFile(name, at)
	if path == "" {
		return ""
	}
	data, _ := folder.Local(path).Read() // Loading reports a file that cannot be read or parsed.
	values, _ := helm.ParseValues(path, data)
	eachText(map[string]any(values), "", func(field, text string) {
		if reference.MatchString(text) {
			c.refuse(at, fmt.Sprintf("%s of %s is a ref+ value that helmfile has not resolved", field, path), embed)
		}
	})
	return path
}

// onlyFile returns the one file that a name or a pattern stands for, or "" if there is none.
func (c *conversion) onlyFile(name string, at place) string {
	found := []string{c.file.path(name)}
	if !folder.Local(found[0]).Exists() {
		found, _ = filepath.Glob(found[0]) // A pattern that is not valid matches nothing.
	}
	mayBeMissing := c.MissingFileHandler != "" && c.MissingFileHandler != "Error"
	switch {
	case len(found) == 1:
		return found[0]
	case len(found) > 1:
		c.refuse(at, name+" matches several files", "List them.")
	case !mayBeMissing:
		c.refuse(at, "there is no file "+c.file.path(name), "Correct the helmfile.")
	}
	return ""
}

// flagOf returns the argument of --set that helmfile would pass. It passes none for an empty value.
func (c *conversion) flagOf(value setValue, at place) []string {
	escape := strings.NewReplacer("{", `\{`, "}", `\}`, ",", `\,`).Replace
	text := escape(value.Value)
	if text == "" && len(value.Values) > 0 {
		items := make([]string, len(value.Values))
		for i, item := range value.Values {
			items[i] = escape(fmt.Sprint(item))
		}
		text = "{" + strings.Join(items, ",") + "}"
	}
	if reference.MatchString(text) {
		c.refuseReference(at, value.Name)
	}
	if text == "" {
		return nil
	}
	return []string{escape(value.Name) + "=" + text}
}

// setFromFile returns an argument of --set-string that has the effect of --set-file.
func (c *conversion) setFromFile(value setValue, at place) string {
	data, err := folder.Local(c.file.path(value.File)).Read()
	if err != nil {
		c.refuse(at, err.Error(), "Correct the helmfile.")
	}
	if sops.Recognise(value.File, data) != nil {
		c.refuse(at, value.File+" is encrypted by SOPS, and the chart would get the ciphertext", "Move its values into a file of secrets.")
	}
	return value.Name + "=" + strings.NewReplacer(`\`, `\\`, "{", `\{`, ",", `\,`).Replace(string(data))
}

// refuseReferences refuses each ref+ value, which would reach the cluster as that text and not as the secret that it names.
func (f *faults) refuseReferences(fields map[string]any, at place) {
	eachText(fields, "", func(field, text string) {
		if reference.MatchString(text) {
			f.refuseReference(at.key(field), field)
		}
	})
}

func (f *faults) refuseReference(at place, field string) {
	f.refuse(at, field+" is a ref+ value that helmfile has not resolved",
		"Move it into a values file, where --embed-values resolves it, or use fetchSecretValue.")
}

// eachText calls visit for each string in a tree, with its path.
func eachText(value any, path string, visit func(field, text string)) {
	switch value := value.(type) {
	case string:
		visit(path, value)
	case []any:
		for i, item := range value {
			eachText(item, fmt.Sprintf("%s[%d]", path, i), visit)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			eachText(value[key], strings.TrimPrefix(path+"."+key, "."), visit)
		}
	}
}

// embedded returns values that were inline, or that helmfile has copied from a file. The copy is not exact in two cases,
// and the file itself is then used: sorted keys break the checksum of SOPS, and "no" is text to helmfile and false to Helm.
func (c *conversion) embedded(values map[string]any, name string, at place) project.Overlay {
	const unembedded = "Build without --embed-values."
	c.refuseReferences(values, at)
	doubtful := c.file.doubtfulFields(values)
	if !isEncrypted(values) && len(doubtful) == 0 {
		return project.Overlay{Values: values, Name: name}
	}
	if file := c.file.original(values); file != "" {
		return project.Overlay{ValueFiles: []string{file}}
	}
	if isEncrypted(values) {
		c.refuse(at, "SOPS cannot check helmfile's copy of an encrypted file, and the file itself is not beside the helmfile", unembedded)
		return project.Overlay{}
	}
	for _, field := range doubtful {
		c.report(plan.Warning, at.key(field), field+" is taken as this text. If its file has it without quotes, Helm reads it otherwise",
			"Write true or false for a boolean, and put a date in quotes.")
	}
	return project.Overlay{Values: values, Name: name}
}

func isEncrypted(values map[string]any) bool {
	metadata, _ := values["sops"].(map[string]any)
	return metadata["mac"] != nil
}
