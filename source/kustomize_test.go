package source_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"dunnage.dev/dunnage/source"
)

func TestABaseOrComponentMayListNothing(t *testing.T) {
	inFolder(t, `
-- k/kustomization.yaml --
{resources: [a.yaml, base, patchless], components: [component]}
-- k/base/kustomization.yaml --
resources: []
-- k/patchless/kustomization.yaml --
patches: []
-- k/component/kustomization.yaml --
{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, resources: []}
-- k/a.yaml --
`+configMap("a"))
	equal(t, names(load(t, source.Options{}, "k")), "a")
}

func TestAKustomizationsSchemaIsItsOwn(t *testing.T) {
	const widget = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, parts: "
	inFolder(t, `
-- plain/kustomization.yaml --
{resources: [a.yaml], patches: [{patch: "`+widget+`[{name: two}]}"}]}
-- plain/a.yaml --
`+widget+`[{name: one}]}
-- own/kustomization.yaml --
{resources: [../plain], openapi: {path: schema.json}}
-- own/schema.json --
{"definitions": {"Widget": {"type": "object", "x-kubernetes-group-version-kind": [{"group": "example.com", "version": "v1", "kind": "Widget"}],
  "properties": {"parts": {"type": "array", "items": {"type": "object"}, "x-kubernetes-patch-merge-key": "name", "x-kubernetes-patch-strategy": "merge"}}}}}
`)
	for _, c := range [][2]string{{"plain", "two"}, {"own", "two one"}, {"plain", "two"}} {
		equal(t, field(t, load(t, source.Options{}, c[0]), "a", ".parts[*].name"), c[1])
	}
}

func TestKustomizesErrorsQuoteNoValue(t *testing.T) {
	const replace = "resources: [s.yaml]\nreplacements: [{targets: [{select: {name: s}, fieldPaths: [stringData.a]}], source: {name: s, fieldPath: "
	for text, want := range map[string]string{
		"secretGenerator: [{name: a, literals: [a=hunter2, hunter2]}]": "a literal that is not a key with a value",
		"secretGenerator: [{name: a, envs: [latin.env]}]":              "[latin.env]: a line is not UTF-8",
		`patches: [{patch: "stringData: {a: \"hunter2\"}"}]`:           "PatchTransformer: unable to parse SM or JSON patch from an inline patch",
		"patches: [{path: nameless.yaml}]":                             "PatchTransformer for nameless.yaml: unable to parse",
		`patchesStrategicMerge: ["stringData:\n  a: hunter2//b\n"]`:    "PatchStrategicMergeTransformer",
		`transformers: ["stringData: {a: hunter2}"]`:                   "an inline entry lacks",
		"resources: [s.yaml]\npatches: [{path: list.yaml}]":            "expected MappingNode but got SequenceNode",
		replace + "stringData.a, options: {delimiter: x, index: 4}}}]": "index 4 is out of bounds",
		replace + "stringData.a.b}}]":                                  "expected MappingNode but got ScalarNode",
	} {
		t.Run(want, func(t *testing.T) {
			const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: "
			inFolder(t, "-- k/kustomization.yaml --\n"+text+"\n-- k/s.yaml --\n"+secret+"{a: hunter2}\n-- k/list.yaml --\n"+secret+"[hunter2]\n"+
				"-- k/nameless.yaml --\nstringData: {a: hunter2}\n-- k/latin.env --\na=hunter2\xff\n")
			said := refused(t, want, source.Options{}, "k")
			lacks(t, said, "hunter2")
			lacks(t, said, "104 117 110")
		})
	}
}

func TestAPathThatReadsAsYAMLStaysInItsSource(t *testing.T) {
	inFolder(t, "-- outside/kustomization.yaml --\nconfigMapGenerator: [{name: a, literals: [a=b]}]\n")
	outside, err := filepath.Abs("outside")
	must(t, err)
	write(t, "k/kustomization.yaml", fmt.Sprintf("resources: [%q]", "a: b/"+strings.Repeat("../", 30)+outside))
	write(t, "k.tgz", pack(t, "k", "k"))
	refused(t, "error[unsafe-path]", source.Options{}, "k.tgz")
}
