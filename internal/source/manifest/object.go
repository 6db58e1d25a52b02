package manifest

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/plan"
)

// collect records the value at path as an object or, if it is a list, its items.
func (d *document) collect(value any, path string) {
	fields, ok := value.(map[string]any)
	if !ok {
		d.report(d.locate(path), plan.Finding{
			Code: code.InvalidObject, Summary: "is " + describe(value) + ", not a Kubernetes object",
			Hint: `Give each object its own document, with apiVersion, kind and metadata, and "---" between them.`,
		})
		return
	}
	if needsDecryption(fields) {
		d.report(d.locate(path), encryptedObject())
		return
	}
	if isList(fields) {
		d.collectItems(fields, path)
		return
	}
	object := bundle.Object{
		Unstructured: &unstructured.Unstructured{Object: fields}, Origin: d.origin(d.locate(path)), ChartFolder: d.file.ChartFolder,
	}
	if !d.file.Generated {
		object.Locate = func(field string) bundle.Origin { return d.origin(d.locate(join(path, field))) }
	}
	faults := inspect(fields)
	for _, f := range faults {
		finding := plan.Finding{Code: f.code, Summary: f.summary, Hint: f.hint}
		if ref := object.Ref(); ref.Kind != "" && ref.Name != "" {
			finding.Ref = ref
		}
		d.report(d.locate(join(path, f.field)), finding)
	}
	if len(faults) == 0 {
		d.objects = append(d.objects, object)
	}
}

func join(path, field string) string {
	if path == "" || field == "" {
		return path + field
	}
	return path + "." + strings.TrimPrefix(field, ".")
}

// isList tells a list from a custom resource whose kind ends in "List", such as AllowList.
// The custom resource has a name, and its items, if it has any, are not objects of the kind Allow.
func isList(fields map[string]any) bool {
	kind, _ := fields["kind"].(string)
	stem, ok := strings.CutSuffix(kind, "List")
	if !ok {
		return false
	}
	if stem == "" && fields["apiVersion"] == "v1" {
		return true
	}
	items, hasItems := fields["items"]
	metadata, _ := fields["metadata"].(map[string]any)
	if isBlank(metadata["name"]) && isBlank(metadata["generateName"]) {
		return hasItems
	}
	list, _ := items.([]any)
	for _, item := range list {
		if object, _ := item.(map[string]any); object["kind"] != stem || object["apiVersion"] != fields["apiVersion"] {
			return false
		}
	}
	return len(list) > 0
}

func (d *document) collectItems(list map[string]any, path string) {
	path = join(path, "items")
	value, present := list["items"]
	items, ok := value.([]any)
	isNull := present && value == nil
	if !ok && !isNull {
		d.report(d.locate(path), plan.Finding{
			Code: code.InvalidObject, Summary: "the list has no array under items", Hint: "Put its objects in an array under items.",
		})
	}
	if len(items) > limit.Documents {
		d.reportLimit(fmt.Sprintf("the list has more items than the limit of %d", limit.Documents))
		return
	}
	kind, _ := list["kind"].(string)
	stem := strings.TrimSuffix(kind, "List")
	for i, item := range items {
		if fields, ok := item.(map[string]any); ok && stem != "" {
			if isBlank(fields["kind"]) {
				fields["kind"] = stem
			}
			if isBlank(fields["apiVersion"]) && fields["kind"] == stem {
				fields["apiVersion"] = list["apiVersion"]
			}
		}
		d.collect(item, fmt.Sprintf("%s[%d]", path, i))
	}
}

func isBlank(value any) bool {
	return value == nil || value == ""
}

// describe names the type of a value, and never the value, which may be a secret.
func describe(value any) string {
	switch value.(type) {
	case nil:
		return "empty"
	case string:
		return "text"
	case bool:
		return "a boolean"
	case []any:
		return "an array"
	case map[string]any:
		return "a map"
	}
	return "a number"
}
