package stackfile

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/manifest"
	"dunnage.dev/dunnage/internal/source/patch"
)

// builtJSONPatch is an item of jsonPatches.
type builtJSONPatch struct {
	Target *patch.Target `json:"target"`
	Patch  []any         `json:"patch"`
	Path   string        `json:"path"`
}

// builtTransformer has the keys of those of kustomize's transformers that can be written as patches.
type builtTransformer struct {
	APIVersion string         `json:"apiVersion"`
	Kind       string         `json:"kind"`
	Metadata   map[string]any `json:"metadata"`

	Patch   string         `json:"patch"`
	Target  *patch.Target  `json:"target"`
	Options *patch.Options `json:"options"`

	Labels      map[string]any `json:"labels"`
	Annotations map[string]any `json:"annotations"`
	FieldSpecs  []fieldSpec    `json:"fieldSpecs"`
}

type fieldSpec struct {
	Group   string `json:"group"`
	Version string `json:"version"`
	Kind    string `json:"kind"`
	Path    string `json:"path"`
	Create  bool   `json:"create"`
}

// addPatches gives an entry the release's patches, in the order in which helmfile applies them.
func (c *conversion) addPatches(e *entry) {
	c.eachDocument("jsonPatches", c.JSONPatches, func(fields map[string]any, at place) {
		var p builtJSONPatch
		c.decodeBuilt(fields, &p, at)
		spec := patch.Spec{Target: p.Target, Path: c.file.path(p.Path)}
		if len(p.Patch) > 0 {
			spec.Patch = textOf(p.Patch)
		}
		c.addPatch(e, spec, at)
	})
	c.eachDocument("strategicMergePatches", c.StrategicMergePatches, func(fields map[string]any, at place) {
		c.addPatch(e, patch.Spec{Patch: textOf(fields)}, at)
	})
	c.eachDocument("transformers", c.Transformers, func(fields map[string]any, at place) {
		for _, spec := range c.transformerPatches(fields, at) {
			c.addPatch(e, spec, at)
		}
	})
}

func (c *conversion) addPatch(e *entry, spec patch.Spec, at place) {
	if err := spec.Check(); err != nil {
		c.refuse(at, err.Error(), "Correct the helmfile.")
	}
	e.addPatch(spec, at)
}

// eachDocument visits each item of a list that is inline, and each document of an item that is a file. "helmfile build" embeds none.
func (c *conversion) eachDocument(key string, items []any, visit func(map[string]any, place)) {
	for i, item := range items {
		at := c.at.key(key).item(i)
		var documents []manifest.Settings
		switch item := item.(type) {
		case map[string]any:
			documents = []manifest.Settings{{Fields: item, Locate: func(field string) bundle.Origin { return at.key(field).origin() }}}
		case string:
			documents = c.patchFile(item, at)
		default:
			c.refuse(at, "an item of "+key+" must be a file, or keys with values", "Correct the helmfile.")
		}
		for _, d := range documents {
			c.refuseReferences(d.Fields, place{locate: d.Locate})
			visit(d.Fields, place{locate: d.Locate})
		}
	}
}

func (c *conversion) patchFile(name string, at place) []manifest.Settings {
	if isTemplate(name) {
		c.refuseTemplate(at, name, "Write the patch in the helmfile itself, where templates are rendered.")
		return nil
	}
	path := c.onlyFile(name, at)
	if path == "" {
		return nil
	}
	data, err := folder.Local(path).Read()
	if err != nil {
		c.refuse(at, err.Error(), "Correct the helmfile.")
	}
	documents, findings := manifest.ParseSettings(manifest.File{Name: path, Data: data})
	c.findings = append(c.findings, findings...)
	return documents
}

func (c *conversion) transformerPatches(fields map[string]any, at place) (specs []patch.Spec) {
	kind, _ := fields["kind"].(string)
	isKnown := kind == "PatchTransformer" || kind == "LabelTransformer" || kind == "AnnotationsTransformer"
	if !isKnown || fields["apiVersion"] != "builtin" {
		c.refuse(at, fmt.Sprintf("the transformer %s is not supported", cmp.Or(kind, "without a kind")), "Write the change as a patch.")
		return nil
	}
	var t builtTransformer
	c.decodeBuilt(fields, &t, at)
	if kind == "PatchTransformer" {
		return []patch.Spec{{Patch: t.Patch, Target: t.Target, Options: t.Options}}
	}
	pairs := t.Labels
	if kind == "AnnotationsTransformer" {
		pairs = t.Annotations
	}
	for i, field := range t.FieldSpecs {
		// A merge patch cannot leave a missing field alone, nor reach into each item of a list.
		if !field.Create || !regexp.MustCompile(`^(spec/((jobTemplate/spec/)?template|jobTemplate)/)?metadata/\w+$`).MatchString(field.Path) {
			c.refuse(at.key("fieldSpecs").item(i), fmt.Sprintf("the %s of %s is not supported", kind, field.Path),
				"Only the metadata of an object or of its template can be set, with create: true. Write the change as a patch.")
			continue
		}
		if len(pairs) > 0 {
			target := &patch.Target{Group: regexp.QuoteMeta(field.Group), Version: field.Version, Kind: field.Kind}
			specs = append(specs, patch.Spec{Patch: patchThatSets(field.Path, pairs), Target: target})
		}
	}
	return specs
}

// patchThatSets returns a merge patch for the labels or annotations at a path such as metadata/labels.
func patchThatSets(path string, pairs map[string]any) string {
	texts, merge := map[string]string{}, map[string]any{}
	for key, value := range pairs {
		texts[key] = fmt.Sprint(value)
	}
	_ = unstructured.SetNestedStringMap(merge, texts, strings.Split(path, "/")...) // Nothing is in the way in an empty map.
	return textOf(merge)
}

func textOf(value any) string {
	data, _ := yaml.Marshal(value) // The parser gives only what JSON can express.
	return string(data)
}
