package fields

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
)

// oneWayField is a field of a built-in kind that an update can change in only one direction.
type oneWayField struct {
	path string
	// goesBack reports whether a desired value lies in the other direction. It is nil if the desired object lacks the field.
	goesBack func(desired, live any) bool
}

func oneWayFieldsOf(ref bundle.Ref) []oneWayField {
	switch {
	case meta.IsPVC(ref):
		return []oneWayField{
			{"spec.resources.requests.storage", isSmaller},
			{"spec.volumeAttributesClassName", isUnset}, {"spec.storageClassName", isUnset}, {"spec.volumeName", isUnset},
		}
	case meta.Is(ref, "", "PersistentVolume"):
		return []oneWayField{{"spec.nodeAffinity", isUnset}, {"spec.volumeAttributesClassName", isUnset}}
	case meta.Is(ref, "", "ConfigMap", "Secret"):
		return []oneWayField{{"immutable", func(desired, live any) bool { return live == true && desired != true }}}
	case meta.Is(ref, "", "Pod"):
		return []oneWayField{{"spec.activeDeadlineSeconds", isLater}, {"spec.tolerations", isShorter}}
	case meta.Is(ref, "networking.k8s.io", "ServiceCIDR"):
		return []oneWayField{{"spec.cidrs", isShorter}}
	}
	return nil
}

func isUnset(desired, _ any) bool { return desired == nil }

func isSmaller(desired, live any) bool {
	want, wantErr := resource.ParseQuantity(fmt.Sprint(desired))
	have, haveErr := resource.ParseQuantity(fmt.Sprint(live))
	return wantErr == nil && haveErr == nil && want.Cmp(have) < 0
}

func isLater(desired, live any) bool { return desired == nil || isSmaller(live, desired) }

func isShorter(desired, live any) bool {
	want, _ := desired.([]any)
	have, _ := live.([]any)
	return len(want) < len(have)
}

// OneWay returns the fields in which a built-in object would revert to a value that Kubernetes lets no update
// return to, such as the size of a PersistentVolumeClaim that has grown. after is the object as an update would leave it.
func OneWay(after, live *unstructured.Unstructured) (paths []string) {
	for _, field := range oneWayFieldsOf(bundle.Object{Unstructured: live}.Ref()) {
		keys := splitPath(field.path)
		if have := lookUp(live.Object, keys); have != nil && field.goesBack(lookUp(after.Object, keys), have) {
			paths = append(paths, field.path)
		}
	}
	return paths
}

// KeepLive returns an object with the live values of some fields, and those fields in which that makes a difference.
// A path is as the API server gives it in an error, such as spec.pools[0].size.
func KeepLive(object, live *unstructured.Unstructured, paths []string) (_ *unstructured.Unstructured, kept []string) {
	object = object.DeepCopy()
	for _, path := range paths {
		keys := splitPath(path)
		have := lookUp(live.Object, keys)
		if len(keys) > 0 && !reflect.DeepEqual(lookUp(object.Object, keys), have) && setAt(object.Object, keys, have) {
			kept = append(kept, path)
		}
	}
	return object, kept
}

// KeepOneWay returns an object without the changes that OneWay finds.
func KeepOneWay(after, live *unstructured.Unstructured) *unstructured.Unstructured {
	kept, _ := KeepLive(after, live, OneWay(after, live))
	return kept
}

func splitPath(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '.' || r == '[' || r == ']' })
}

// lookUp returns nil if there is no such field.
func lookUp(node any, keys []string) any {
	for _, key := range keys {
		switch parent := node.(type) {
		case map[string]any:
			node = parent[key]
		case []any:
			i, err := strconv.Atoi(key)
			if err != nil || i < 0 || i >= len(parent) {
				return nil
			}
			node = parent[i]
		default:
			return nil
		}
	}
	return node
}

// setAt sets a field, or removes it if the value is nil. It reports whether it could: it adds no item to a list.
func setAt(root map[string]any, keys []string, value any) bool {
	last := len(keys) - 1
	if lookUp(root, keys[:last]) == nil && !setAt(root, keys[:last], map[string]any{}) {
		return false
	}
	parent, isMap := lookUp(root, keys[:last]).(map[string]any)
	switch {
	case !isMap:
		return false
	case value == nil:
		delete(parent, keys[last])
	default:
		parent[keys[last]] = runtime.DeepCopyJSONValue(value)
	}
	return true
}
