package fields

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"time"

	"github.com/Masterminds/semver/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// An operator that reads a custom resource into its Go types and writes it back respells it: 1h becomes 1h0m0s, 1000m
// becomes 1, and "paused: false" is left out. To put the bundle's spelling back would only start the next round.

// KeepNormalised returns the body of a custom resource in the spelling that a controller has given it in live.
// Earlier has the forms of the object that the release may have applied last.
func KeepNormalised(body, live *unstructured.Unstructured, earlier []*unstructured.Unstructured) *unstructured.Unstructured {
	isUnchanged := func(path fieldpath.Path) bool {
		differs := func(form *unstructured.Unstructured) bool {
			return !reflect.DeepEqual(valueAt(form.Object, path), valueAt(body.Object, path))
		}
		return len(earlier) > 0 && !slices.ContainsFunc(earlier, differs)
	}
	managers := live.GetManagedFields()
	ours := ownedBy(managers, isOurs)
	rewritten := ownedBy(managers, isByController).RecursiveDifference(fieldpath.NewSet(pathOf("metadata"), pathOf("status")))
	respelled := &fieldpath.Set{}
	for path := range rewritten.Leaves().All() {
		desired, current := valueAt(body.Object, path), valueAt(live.Object, path)
		if desired == nil || reflect.DeepEqual(desired, current) {
			continue
		}
		// The live form of an atomic list may have more fields than the bundle's. If the bundle has just dropped those, they must go.
		isAtomic := within(ours, path).Difference(fieldpath.NewSet(path)).Empty()
		isUnchangedAtomic := isAtomic && isUnchanged(path)
		isRespelledWhole := isUnchangedAtomic && isRewriteOf(current, desired)
		if isRespelledWhole || isCanonicalFormOf(current, desired) {
			respelled.Insert(path)
		}
	}
	result := body
	if !respelled.Empty() {
		result = overlay(body, live, respelled)
	}
	if body.Object["spec"] != nil && isUnchanged(pathOf("spec")) && controllerRewroteSpec(managers) {
		result = ShallowCopy(result)
		result.Object["spec"] = withoutZeros(result.Object["spec"], live.Object["spec"])
	}
	return result
}

// controllerRewroteSpec reports whether a controller that updates the spec has written since Dunnage's last apply.
// The removal of a field leaves no field manager, so that is the only sign of who has left a field out.
func controllerRewroteSpec(managers []entry) bool {
	applied := slices.IndexFunc(managers, isOurApply)
	return applied >= 0 && slices.ContainsFunc(managers, func(e entry) bool {
		updatesSpec := e.Operation == metav1.ManagedFieldsOperationUpdate && !within(fieldsOf(e), pathOf("spec")).Empty()
		return isByController(e) && updatesSpec && !e.Time.Before(managers[applied].Time)
	})
}

// IsRespelling reports whether a controller that writes an object back may have turned the scalar given into current.
// Current is nil for a field that it has left out.
func IsRespelling(current, given any) bool {
	if current == nil {
		return isZero(given)
	}
	return isRewriteOf(current, given)
}

// isRewriteOf reports whether current says all that desired does, be it in another spelling. Its maps may have more fields.
func isRewriteOf(current, desired any) bool {
	switch desired := desired.(type) {
	case map[string]any:
		object, isMap := current.(map[string]any)
		for name, value := range desired {
			leftOut := object[name] == nil && isZero(value)
			if !leftOut && !isRewriteOf(object[name], value) {
				return false
			}
		}
		return isMap
	case []any:
		list, isList := current.([]any)
		return isList && slices.EqualFunc(list, desired, isRewriteOf)
	}
	return reflect.DeepEqual(current, desired) || isCanonicalFormOf(current, desired) || isSameVersion(current, desired)
}

// isSameVersion reports whether current is desired as a plain semantic version: OLM turns a ClusterServiceVersion's v1.2.0
// into 1.2.0. As tags of an image those differ, so this does not count for a value that the bundle has just changed.
func isSameVersion(current, desired any) bool {
	given, isText := desired.(string)
	if !isText {
		return false
	}
	version, err := semver.NewVersion(given)
	return err == nil && current == version.String()
}

// isCanonicalFormOf reports whether current is how Go writes desired as a duration, a quantity or a time.
// Equal amounts are not enough: as quantities, the versions "1.10" and "1.1" would be equal.
func isCanonicalFormOf(current, desired any) bool {
	canonical, isText := current.(string)
	if !isText {
		return false
	}
	var given string
	switch desired.(type) {
	case string, int64, float64:
		given = fmt.Sprint(desired)
	default:
		return false
	}
	if duration, err := time.ParseDuration(given); err == nil && duration.String() == canonical {
		return true
	}
	if moment, err := time.Parse(time.RFC3339, given); err == nil {
		return moment.UTC().Format(time.RFC3339) == canonical
	}
	quantity, isQuantity := AsQuantity(given)
	return isQuantity && quantity.String() == canonical
}

// AsQuantity reads a text of unknown meaning as a quantity, if it looks like one.
func AsQuantity(text string) (_ resource.Quantity, isQuantity bool) {
	if !plainQuantity.MatchString(text) {
		return resource.Quantity{}, false
	}
	quantity, err := resource.ParseQuantity(text)
	return quantity, err == nil
}

// plainQuantity has no exponent. Parsing a quantity such as 1e999999999, which may be a commit's hash, takes hours.
var plainQuantity = regexp.MustCompile(`^[+-]?[0-9.]{1,30}[A-Za-z]{0,2}$`)

// withoutZeros returns desired without the fields that have the zero value of their type, and that current lacks. A map or a list's
// item that someone has removed or changed comes back whole, since a default could otherwise turn its "enabled: false" into true.
func withoutZeros(desired, current any) any {
	switch desired := desired.(type) {
	case map[string]any:
		object, _ := current.(map[string]any)
		result := make(map[string]any, len(desired))
		for name, value := range desired {
			if object[name] != nil {
				result[name] = withoutZeros(value, object[name])
			} else if !isZero(value) {
				result[name] = value
			}
		}
		return result
	case []any:
		list, _ := current.([]any)
		if len(list) != len(desired) {
			return desired
		}
		result := slices.Clone(desired)
		for i := range desired {
			if isRewriteOf(list[i], desired[i]) {
				result[i] = withoutZeros(desired[i], list[i])
			}
		}
		return result
	}
	return desired
}

func isZero(value any) bool {
	if list, isList := value.([]any); isList {
		return len(list) == 0
	}
	return isEmpty(value) || value == false || value == int64(0)
}
