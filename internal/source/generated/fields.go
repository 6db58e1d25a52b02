package generated

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Field is one key of one Secret.
type Field struct {
	Secret bundle.Ref
	Key    string
}

// String returns the field as an entry of Request.Regenerate.
func (f Field) String() string { return f.Secret.Name + "/" + f.Key }

func (f Field) compare(other Field) int {
	return cmp.Or(f.Secret.Compare(other.Secret), strings.Compare(f.Key, other.Key))
}

// withNamespace gives a reference the release's namespace if it has none.
func (m *matcher) withNamespace(ref bundle.Ref) bundle.Ref {
	ref.Namespace = cmp.Or(ref.Namespace, m.Namespace)
	return ref
}

// fieldsOf returns the decoded values of the Secrets among the objects.
func (m *matcher) fieldsOf(objects ...bundle.Object) map[Field]string {
	fields := map[Field]string{}
	for _, o := range objects {
		if !meta.IsSecret(o.Ref()) {
			continue
		}
		for _, section := range secretSections {
			values, _ := o.Object[section].(map[string]any)
			for key, value := range values {
				fields[Field{m.withNamespace(o.Ref()), key}] = decoded(section, value)
			}
		}
	}
	return fields
}

var secretSections = []string{"data", "stringData"}

func decoded(section string, value any) string {
	text := fmt.Sprint(cmp.Or(value, any("")))
	plain, err := base64.StdEncoding.DecodeString(text)
	if section == "data" && err == nil {
		return string(plain)
	}
	return text
}

// lastRunFirst sorts the fields that the last run had before others, which may have a value that has been regenerated since.
func (m *matcher) lastRunFirst(x, y Field) int {
	return min(len(m.lastFields[y]), 1) - min(len(m.lastFields[x]), 1)
}

// before returns an object as the last run had it, or else as the cluster has it.
func (m *matcher) before(version string, ref bundle.Ref) (bundle.Object, bool) {
	if o, ok := m.last[m.withNamespace(ref)]; ok {
		return o, true
	}
	live, err := m.Live(version, m.withNamespace(ref))
	m.err = cmp.Or(m.err, err)
	return bundle.Object{Unstructured: live}, live != nil
}

// old returns the value that a field has had so far. It is empty if there is none.
func (m *matcher) old(f Field) string {
	if value, recorded := m.lastFields[f]; recorded {
		return value
	}
	// A live Secret of the release may have a key that no bundle has, because that key was kept for a volume.
	return cmp.Or(m.liveValue(f), m.recalled[f])
}

func (m *matcher) liveValue(f Field) string {
	live, err := m.Live("v1", f.Secret)
	m.err = cmp.Or(m.err, err)
	if live == nil {
		return ""
	}
	return m.fieldsOf(bundle.Object{Unstructured: live})[f]
}

// shouldRegenerate reports whether the user wants a new value for one of these generated fields.
// It notes each entry of Request.Regenerate that has matched.
func (m *matcher) shouldRegenerate(fields ...Field) (asked bool) {
	for _, f := range fields {
		for _, name := range []string{f.Secret.Name, f.String()} {
			if slices.Contains(m.Regenerate, name) {
				m.regenerated.Insert(name)
				asked = true
			}
		}
	}
	return asked
}

var (
	base64Run = regexp.MustCompile(`[A-Za-z0-9+/]{16,}={0,2}`)
	word      = regexp.MustCompile(`[A-Za-z0-9]+`)
)

// withBase64Decoded returns a text followed by the decoded form of its base64 parts, such as the certificates of a kubeconfig.
func withBase64Decoded(text string) string {
	parts := []string{text}
	for _, run := range base64Run.FindAllString(text, -1) {
		decoded, err := base64.StdEncoding.DecodeString(run)
		if err == nil && utf8.Valid(decoded) {
			parts = append(parts, string(decoded))
		}
	}
	return strings.Join(parts, "\n")
}

// missingWords returns the words of an old value that a new one lacks.
func missingWords(old, now string) []string {
	have := sets.New(word.FindAllString(now, -1)...)
	return slices.DeleteFunc(word.FindAllString(old, -1), have.Has)
}

// stringsIn returns all the strings in an object's content.
func stringsIn(value any) (texts []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case []any:
		for _, item := range value {
			texts = append(texts, stringsIn(item)...)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			texts = append(texts, stringsIn(value[key])...)
		}
	}
	return texts
}
