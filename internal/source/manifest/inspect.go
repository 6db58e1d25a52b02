package manifest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/plan"
)

var placeholder = regexp.MustCompile(`\{\{.*\}\}|\$\{[^}]+\}`)

// fault is something wrong with a field of an object.
type fault struct {
	field         string
	code          plan.Code
	summary, hint string
}

// inspect checks what identifies an object, and the metadata that would be
// read as absent if it had the wrong type.
func inspect(object map[string]any) []fault {
	apiVersion, _ := object["apiVersion"].(string)
	if strings.HasPrefix(apiVersion, "kustomize.config.k8s.io/") {
		return []fault{{"kind", code.InvalidObject, "is a kustomization, not an object for a cluster",
			"Name the folder that contains it as the source."}}
	}
	_, listsReleases := object["releases"].([]any)
	if listsReleases && object["kind"] == nil {
		return []fault{{"", code.InvalidObject, "is a stack file or a helmfile, not an object for a cluster",
			"Pass it to 'dunnage stack', or move it out of the source."}}
	}
	if object["apiVersion"] == nil && object["kind"] == nil {
		return []fault{{"", code.InvalidObject, "has no apiVersion and no kind",
			"Add them, or move a file that is not a manifest out of the source."}}
	}
	faults := slices.Concat(identifier("apiVersion", object["apiVersion"], true), identifier("kind", object["kind"], true))
	gv, err := schema.ParseGroupVersion(apiVersion)
	malformed := err != nil || gv.Version == ""
	if malformed && len(faults) == 0 {
		faults = append(faults, fault{"apiVersion", code.InvalidObject, fmt.Sprintf("apiVersion %q is malformed", apiVersion),
			"Write it as group/version, or as v1."})
	}
	metadata, ok := object["metadata"].(map[string]any)
	if !ok && object["metadata"] != nil {
		return append(faults, wrongType("metadata", object["metadata"], "a map"))
	}
	return slices.Concat(faults,
		identifier("metadata.name", metadata["name"], isBlank(metadata["generateName"])),
		identifier("metadata.generateName", metadata["generateName"], false),
		identifier("metadata.namespace", metadata["namespace"], false),
		textMap("metadata.labels", metadata["labels"]),
		textMap("metadata.annotations", metadata["annotations"]),
		textList("metadata.finalizers", metadata["finalizers"]),
	)
}

func identifier(field string, value any, required bool) []fault {
	text, ok := value.(string)
	switch {
	case isBlank(value) && required:
		return []fault{{field, code.InvalidObject, "has no " + field, "Add " + field + "."}}
	case !ok && value != nil:
		return []fault{wrongType(field, value, "text")}
	case strings.Contains(text, "{") && placeholder.MatchString(text):
		summary := fmt.Sprintf("%s contains a placeholder that was not filled in: %q", field, text)
		return []fault{{field, code.UnrenderedTemplate, summary, templateHint}}
	}
	return nil
}

func textMap(field string, value any) []fault {
	entries, ok := value.(map[string]any)
	if !ok && value != nil {
		return []fault{wrongType(field, value, "a map")}
	}
	var faults []fault
	for key, entry := range entries {
		if _, ok := entry.(string); !ok && entry != nil {
			faults = append(faults, wrongType(field+"["+key+"]", entry, "text"))
		}
	}
	slices.SortFunc(faults, func(a, b fault) int { return strings.Compare(a.field, b.field) })
	return faults
}

func textList(field string, value any) []fault {
	items, ok := value.([]any)
	if !ok && value != nil {
		return []fault{wrongType(field, value, "an array")}
	}
	var faults []fault
	for i, item := range items {
		if _, ok := item.(string); !ok {
			faults = append(faults, wrongType(fmt.Sprintf("%s[%d]", field, i), item, "text"))
		}
	}
	return faults
}

func wrongType(field string, value any, want string) fault {
	hint := "Make it " + want + "."
	if want == "text" {
		hint = "Put the value in quotes."
	}
	return fault{field, code.InvalidObject, fmt.Sprintf("%s is %s, and must be %s", field, describe(value), want), hint}
}
