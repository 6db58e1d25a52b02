package helm

import (
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
)

// minLookedUpLength leaves out a value such as "1", which any text contains by chance.
const minLookedUpLength = 4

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
	text := out.textOutsideSecrets()
	r.next.LookedUp = slices.DeleteFunc(sets.List(candidates), func(encoded string) bool {
		decoded, err := base64.StdEncoding.DecodeString(encoded)
		plain := strings.TrimSpace(string(decoded))
		if err != nil || len(plain) < minLookedUpLength {
			return true
		}
		return !strings.Contains(text, plain) && !strings.Contains(text, encoded)
	})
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
