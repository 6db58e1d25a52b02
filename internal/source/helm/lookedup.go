package helm

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/source/folder"
)

// minLookedUpLength leaves out a value such as "1", which any text contains by chance.
const minLookedUpLength = 4

const (
	// minPartLength is longer, since a value has many parts.
	minPartLength = 6
	// maxSplitBytes leaves whole what is no file of settings, such as Helm's record of a release.
	maxSplitBytes = 16 << 10
)

// base64Run matches what "b64enc" makes of a text that is long enough to contain a secret.
var base64Run = regexp.MustCompile(`[A-Za-z0-9+/]{8,}`)

// foundSecret is a Secret that "lookup" has found. Its values are in base64.
type foundSecret struct {
	ref    bundle.Ref
	values []string
}

// secretsIn reads the answer to a lookup of one Secret, or of a list of them.
func secretsIn(found map[string]any) (secrets []foundSecret) {
	items, isList := found["items"].([]any)
	if !isList {
		items = []any{found}
	}
	for _, item := range items {
		object, _ := item.(map[string]any)
		data, _, _ := unstructured.NestedStringMap(object, "data")
		if len(data) > 0 {
			ref := bundle.Object{Unstructured: &unstructured.Unstructured{Object: object}}.Ref()
			secrets = append(secrets, foundSecret{ref: ref, values: slices.Collect(maps.Values(data))})
		}
	}
	return secrets
}

// noteLookedUp stores the values that the chart has copied out of Secrets which are not its own, such as another release's
// password in a ConfigMap. Nothing else in the bundle marks them, so "plan" and "get" would print them.
// A value that the chart has not copied is not stored: whoever reads the record may have no permission for that Secret.
func (r *Release) noteLookedUp(out *rendering) {
	repeatsLastRun := r.next.Input == r.last.Input && r.next.Output == r.last.Output
	if repeatsLastRun && len(r.last.LookedUp) == 0 {
		return // Release 0.1.0 stored none, and another memo would make a revision with no changes.
	}
	candidates := sets.New(r.last.LookedUp...) // An object that is made only once still has its old value.
	own := r.byName(out.objects)
	for _, secret := range out.secrets {
		if own[r.nameOf(secret.ref)].Unstructured == nil {
			candidates.Insert(secret.values...)
		}
	}
	if candidates.Len() == 0 {
		return
	}
	text := withDecoded(out.textOutsideSecrets())
	copied, rest := sets.New[string](), text
	var parts []string
	for _, encoded := range sets.List(candidates) {
		decoded, err := base64.StdEncoding.DecodeString(encoded)
		plain := strings.TrimSpace(string(decoded))
		if err != nil || len(plain) < minLookedUpLength {
			continue
		}
		if strings.Contains(text, plain) || strings.Contains(text, encoded) {
			copied.Insert(encoded)
			rest = strings.ReplaceAll(rest, plain, "\x00")
		}
		parts = append(parts, partsOf(plain)...)
	}
	// The longest part comes first, so that the words of a part that was copied do not count again.
	slices.SortFunc(parts, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	for _, part := range slices.Compact(parts) {
		if strings.Contains(rest, part) && !r.isGiven(part) {
			copied.Insert(base64.StdEncoding.EncodeToString([]byte(part)))
			rest = strings.ReplaceAll(rest, part, "\x00")
		}
	}
	r.next.LookedUp = sets.List(copied)
}

// partsOf returns what a template can take out of a value with fromYaml, fromJson, urlParse or a split.
func partsOf(value string) (parts []string) {
	if len(value) > maxSplitBytes {
		return nil
	}
	var parsed any
	if yaml.Unmarshal([]byte(value), &parsed) == nil {
		parts = appendStrings(parts, parsed)
	}
	for line := range strings.Lines(value) {
		parts = append(parts, strings.TrimSpace(line))
		if i := strings.IndexAny(line, ":="); i >= 0 {
			parts = append(parts, strings.Trim(line[i+1:], " \t\r\n\"'"))
		}
	}
	separates := func(c rune) bool { return unicode.IsSpace(c) || strings.ContainsRune(`:=,;|@/?&"'{}[]`, c) }
	parts = append(parts, strings.FieldsFunc(value, separates)...)
	return slices.DeleteFunc(parts, func(part string) bool { return len(part) < minPartLength })
}

// isGiven reports whether the chart has a text without any lookup, as it has the name of a setting that a Secret has too.
func (r *Release) isGiven(text string) bool {
	inFile := func(f folder.File) bool { return bytes.Contains(f.Data, []byte(text)) }
	inValue := func(value string) bool { return strings.Contains(value, text) }
	given := appendStrings([]string{r.name, r.target.Namespace}, map[string]any(r.values))
	return slices.ContainsFunc(r.chart.files, inFile) || slices.ContainsFunc(given, inValue)
}

// withDecoded adds what the base64 in a text stands for, since a chart may encode a password together with a user's name.
func withDecoded(text string) string {
	texts := []string{text}
	for _, run := range base64Run.FindAllString(text, -1) {
		if decoded, err := base64.RawStdEncoding.DecodeString(run); err == nil && utf8.Valid(decoded) {
			texts = append(texts, string(decoded))
		}
	}
	return strings.Join(texts, "\x00")
}

// textOutsideSecrets joins the notes, and the strings of all objects but the Secrets.
func (out *rendering) textOutsideSecrets() string {
	texts := []string{out.notes}
	for _, o := range slices.Concat(out.objects, out.tests) {
		if !meta.IsSecret(o.Ref()) {
			texts = appendStrings(texts, o.Object)
		}
	}
	return strings.Join(texts, "\x00")
}

func appendStrings(texts []string, node any) []string {
	switch node := node.(type) {
	case string:
		texts = append(texts, node)
	case []any:
		for _, item := range node {
			texts = appendStrings(texts, item)
		}
	case map[string]any:
		for _, item := range node {
			texts = appendStrings(texts, item)
		}
	}
	return texts
}
