package migrate

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// differences names the fields in which two copies of an object differ, leaving
// out the server's own bookkeeping.
func differences(a, b *unstructured.Unstructured) []string {
	return appendDifferences(nil, "", a.Object, b.Object)
}

func appendDifferences(fields []string, path string, a, b any) []string {
	if path == ".metadata.managedFields" || path == ".metadata.generation" || reflect.DeepEqual(a, b) {
		return fields
	}
	mapA, okA := a.(map[string]any)
	mapB, okB := b.(map[string]any)
	if (okA || a == nil) && (okB || b == nil) && len(mapA)+len(mapB) > 0 {
		keys := slices.AppendSeq(slices.Collect(maps.Keys(mapA)), maps.Keys(mapB))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			fields = appendDifferences(fields, path+"."+key, mapA[key], mapB[key])
		}
		return fields
	}
	listA, okA := a.([]any)
	listB, okB := b.([]any)
	if okA && okB && len(listA) == len(listB) {
		for i := range listA {
			fields = appendDifferences(fields, path+"["+strconv.Itoa(i)+"]", listA[i], listB[i])
		}
		return fields
	}
	return append(fields, strings.TrimPrefix(path, "."))
}
