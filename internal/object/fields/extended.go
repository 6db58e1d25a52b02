package fields

import (
	"reflect"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
)

// extensibleList is a list that platforms append to, and that server-side apply can only replace whole.
type extensibleList struct {
	// parent is the map that has the field.
	parent fieldpath.Path
	// field is what a field manager owns. It is the list itself, unless inner names the list within it.
	field, inner string
	// isPlatforms recognises the entries of a known platform by their content, given the whole live list.
	isPlatforms func(entry any, all []any) bool
}

func extensibleLists(object *unstructured.Unstructured) (lists []extensibleList) {
	ref := bundle.Object{Unstructured: object}.Ref()
	switch {
	case meta.Is(ref, "", "ServiceAccount"):
		lists = append(lists, extensibleList{field: "imagePullSecrets", isPlatforms: isOpenShiftPullSecret})
	case meta.IsWebhookConfiguration(ref):
		webhooks, _ := object.Object["webhooks"].([]any)
		for name := range byName(webhooks) {
			for _, selector := range []string{"namespaceSelector", "objectSelector"} {
				lists = append(lists, extensibleList{
					parent: fieldpath.MakePathOrDie("webhooks", named(name)), field: selector, inner: "matchExpressions", isPlatforms: isAKSExclusion,
				})
			}
		}
	}
	return lists
}

var openShiftPullSecret = regexp.MustCompile(`-dockercfg-[a-z0-9]{5}$`)

func isOpenShiftPullSecret(entry any, _ []any) bool {
	return openShiftPullSecret.MatchString(textAt(entry, "name"))
}

// isAKSExclusion recognises the expressions by which AKS keeps webhooks out of its own namespaces.
// Charts use the key control-plane too, so that counts only beside the other.
func isAKSExclusion(entry any, all []any) bool {
	isManagedBy := func(entry any) bool { return textAt(entry, "key") == "kubernetes.azure.com/managedby" }
	isControlPlane := textAt(entry, "key") == "control-plane" && slices.ContainsFunc(all, isManagedBy)
	return isManagedBy(entry) || isControlPlane
}

func textAt(node any, keys ...any) string {
	text, _ := valueAt(node, fieldpath.MakePathOrDie(keys...)).(string)
	return text
}

func (l extensibleList) path() fieldpath.Path {
	return slices.Concat(l.parent, fieldpath.MakePathOrDie(l.field))
}

func (l extensibleList) entriesOf(object *unstructured.Unstructured) []any {
	path := l.path()
	if l.inner != "" {
		path = append(path, fieldpath.PathElement{FieldName: &l.inner})
	}
	entries, _ := valueAt(object.Object, path).([]any)
	return entries
}

func (l extensibleList) set(object *unstructured.Unstructured, entries []any) {
	parent, _ := valueAt(object.Object, l.parent).(map[string]any)
	if l.inner == "" {
		parent[l.field] = entries
		return
	}
	selector, _ := parent[l.field].(map[string]any)
	if selector == nil {
		selector = map[string]any{}
	}
	selector[l.inner], parent[l.field] = entries, selector
}

// MayBeExtended reports whether a live object has entries in a list that platforms append to.
func MayBeExtended(live *unstructured.Unstructured) bool {
	return slices.ContainsFunc(extensibleLists(live), func(l extensibleList) bool { return len(l.entriesOf(live)) > 0 })
}

// KeepExtensions returns body with the entries that controllers have appended to its lists in live, as AKS does to a
// webhook's namespaceSelector, and OpenShift to a ServiceAccount's imagePullSecrets. Earlier has the forms of the object
// that the release may have applied last. Their entries are the release's own, and go once body lacks them.
func KeepExtensions(body, live *unstructured.Unstructured, earlier []*unstructured.Unstructured) *unstructured.Unstructured {
	for _, list := range extensibleLists(body) {
		foreign := list.foreignEntries(body, live, earlier)
		if len(foreign) == 0 {
			continue
		}
		current, next := list.entriesOf(live), slices.Concat(list.entriesOf(body), foreign)
		if hasAll(next, current) && hasAll(current, next) {
			next = current // The platform may have put its entries first.
		}
		body = body.DeepCopy()
		list.set(body, next)
	}
	return body
}

// foreignEntries returns the live entries that are not the release's, and that an apply must send along to keep them.
func (l extensibleList) foreignEntries(body, live *unstructured.Unstructured, earlier []*unstructured.Unstructured) (foreign []any) {
	path, managers := l.path(), live.GetManagedFields()
	current, desired := l.entriesOf(live), l.entriesOf(body)
	var own []any
	for _, form := range earlier {
		own = append(own, l.entriesOf(form)...)
	}
	inBody := contains(body.Object, path)
	wasInBundle := slices.ContainsFunc(earlier, func(form *unstructured.Unstructured) bool { return contains(form.Object, path) })
	if !inBody && !wasInBundle && !ownedBy(managers, isOurs).Has(path) {
		return nil // The apply does not touch the field.
	}

	// The list has one field manager, its last writer. If that is a person, or an entry of the release has gone,
	// the list was not merely extended, and nothing tells who added an entry but its content.
	wasRemoved := func(entry any) bool { return hasEntry(own, entry) && !hasEntry(current, entry) }
	edited := ownedBy(managers, isByHand).Has(path) || slices.ContainsFunc(desired, wasRemoved)
	isDrift := inBody && edited
	onlyKnownPlatforms := isDrift || len(earlier) == 0
	for _, entry := range current {
		if hasEntry(desired, entry) || hasEntry(own, entry) {
			continue
		}
		if !onlyKnownPlatforms || l.isPlatforms(entry, current) {
			foreign = append(foreign, entry)
		}
	}
	return foreign
}

// hasEntry ignores fields with an empty value, such as "values: []", since the server does not store them.
func hasEntry(list []any, entry any) bool {
	stored := withoutZeros(entry, map[string]any{})
	return slices.ContainsFunc(list, func(other any) bool { return reflect.DeepEqual(stored, withoutZeros(other, map[string]any{})) })
}

func hasAll(list, entries []any) bool {
	return !slices.ContainsFunc(entries, func(entry any) bool { return !hasEntry(list, entry) })
}
