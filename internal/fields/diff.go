package fields

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/plan"
)

const (
	hidden    = "(hidden)"
	maxLength = 120
)

// Diff lists the fields that differ between two forms of an object, leaving out
// what only the server sets. No value of a Secret is in the result.
func Diff(before, after *unstructured.Unstructured) []plan.Change {
	d := differ{secret: meta.IsSecret(bundle.Object{Unstructured: after}.Ref())}
	d.compare("", comparable(before), comparable(after))
	return d.changes
}

func comparable(object *unstructured.Unstructured) map[string]any {
	content := maps.Clone(object.Object)
	delete(content, "status")
	if metadata, ok := content["metadata"].(map[string]any); ok {
		metadata = maps.Clone(metadata)
		for _, name := range serverMetadata() {
			delete(metadata, name)
		}
		content["metadata"] = metadata
	}
	return content
}

func serverMetadata() []string {
	return []string{"managedFields", "resourceVersion", "generation", "uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "selfLink"}
}

type differ struct {
	secret  bool
	changes []plan.Change
}

func (d *differ) compare(path string, before, after any) {
	beforeMap, wasMap := before.(map[string]any)
	afterMap, isMap := after.(map[string]any)
	if (wasMap || before == nil) && (isMap || after == nil) && len(beforeMap)+len(afterMap) > 0 {
		for _, name := range allKeys(beforeMap, afterMap) {
			d.compare(strings.TrimPrefix(path+"."+name, "."), beforeMap[name], afterMap[name])
		}
		return
	}
	if value.Equals(value.NewValueInterface(before), value.NewValueInterface(after)) {
		return
	}
	beforeList, wasList := before.([]any)
	afterList, isList := after.([]any)
	if found := len(d.changes); wasList && isList {
		if d.compareLists(path, beforeList, afterList); len(d.changes) > found {
			return
		}
	}
	d.record(path, before, after)
}

// compareLists pairs items by name, or by position where the lists are as long as each other.
func (d *differ) compareLists(path string, before, after []any) {
	beforeByName, afterByName := byName(before), byName(after)
	switch {
	case beforeByName != nil && afterByName != nil:
		for _, name := range allKeys(beforeByName, afterByName) {
			item, was, is := path+"["+name+"]", beforeByName[name], afterByName[name]
			if was == nil || is == nil {
				d.record(item, was, is)
			} else {
				d.compare(item, was, is)
			}
		}
	case len(before) == len(after):
		for i := range before {
			d.compare(fmt.Sprintf("%s[%d]", path, i), before[i], after[i])
		}
	}
}

func byName(list []any) map[string]any {
	items := map[string]any{}
	for _, item := range list {
		object, _ := item.(map[string]any)
		name, ok := object["name"].(string)
		if !ok || items[name] != nil {
			return nil
		}
		items[name] = item
	}
	return items
}

func allKeys(a, b map[string]any) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

func (d *differ) record(path string, before, after any) {
	change := plan.Change{Field: path}
	// Other tools copy the whole of a Secret into its annotations.
	secret := d.secret && !strings.HasPrefix(path, "metadata.labels") && path != "type"
	if secret || strings.HasSuffix(path, corev1.LastAppliedConfigAnnotation) {
		before, after = hide(before), hide(after)
	}
	wholeBefore, wholeAfter := display(before), display(after)
	change.Before, change.After = shorten(wholeBefore, wholeAfter)
	if utf8.RuneCountInString(wholeBefore) > maxLength/4 && max(len(wholeBefore), len(wholeAfter)) > maxLength {
		change.BeforeDigest = fmt.Sprintf("%.16x", sha256.Sum256([]byte(wholeBefore)))
	}
	d.changes = append(d.changes, change)
}

func hide(v any) any {
	if v == nil {
		return nil
	}
	return hidden
}

func display(v any) string {
	if v == nil {
		return ""
	}
	if text, ok := v.(string); ok && text != "" && !strings.ContainsAny(text, "\n\t") {
		return text
	}
	data, _ := json.Marshal(v) // It came from JSON.
	return string(data)
}

// shorten cuts two long values down to the place where they part.
func shorten(before, after string) (string, string) {
	a, b := []rune(before), []rune(after)
	start := 0
	if max(len(a), len(b)) > maxLength {
		for start < min(len(a), len(b)) && a[start] == b[start] {
			start++
		}
		start = max(0, start-maxLength/4)
	}
	cut := func(text []rune) string {
		end := min(len(text), start+maxLength)
		short := string(text[start:end])
		if start > 0 {
			short = "..." + short
		}
		if end < len(text) {
			short += "..."
		}
		return short
	}
	return cut(a), cut(b)
}
