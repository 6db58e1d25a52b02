package compat_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	extensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"dunnage.dev/dunnage/internal/source/project"
	"dunnage.dev/dunnage/internal/test/compat"
)

// TestCompatibility guards the promise to programs and scripts. The command line and the console have tests of their own.
func TestCompatibility(t *testing.T) {
	s := compat.Surface{}
	addGoAPI(t, s)
	addCRDs(t, s)
	s.Input("dunnage.yaml", project.Project{})
	s.Constants(t, "finding codes", "internal/finding/code", `=\s*(?:plan\.Code\()?"(.*?)"`)
	s.Constants(t, "parameters of the console", "internal/console", `(?:query\.Get|number)\("(\w+)"`)
	s.Constants(t, "metrics", "internal/controller", `"(dunnage_\w+)"`)
	s.Constants(t, "values of check's effect", "internal/command/check", ` Effect += "(.*?)"`)
	s.Constants(t, "values of rehearse's verdict", "internal/command/rehearse", ` Verdict += "(.*?)"`)
	s.Constants(t, "values of split's state", "internal", ` FileState += "(.*?)"`)
	s.Constants(t, "values of restore's crd", ".", ` CRDChange += "(.+?)"`)
	s.KeepUnlessExplained(t)
}

func addCRDs(t *testing.T, s compat.Surface) {
	for _, file := range compat.Files(t, "deploy", "*_*.yaml") {
		var crd extensionsv1.CustomResourceDefinition
		if err := yaml.Unmarshal(file.Data, &crd); err != nil {
			t.Fatalf("%s: %v", file.Path, err)
		}
		s.Add(crd.Name, append([]string{crd.Spec.Names.Kind, string(crd.Spec.Scope)}, crd.Spec.Names.ShortNames...)...)
		for _, v := range crd.Spec.Versions {
			s.Add(crd.Name, fmt.Sprintf("%s:served=%t", v.Name, v.Served))
			addSchema(s, crd.Spec.Names.Kind+" "+v.Name+" ", v.Schema.OpenAPIV3Schema)
		}
	}
}

func addSchema(s compat.Surface, path string, schema *extensionsv1.JSONSchemaProps) {
	subject := strings.TrimSpace(path)
	if len(schema.Properties) > 0 && !strings.Contains(path, ".status") {
		// As one fact, since a field that is newly required refuses what was valid.
		s.Add(subject, "required="+strings.Join(slices.Sorted(slices.Values(schema.Required)), ","))
	}
	for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
		field, below, lists := schema.Properties[name], path+"."+name, ""
		for field.Items != nil {
			field, below, lists = *field.Items.Schema, below+"[]", lists+"[]"
		}
		s.Add(subject, name+":"+lists+field.Type)
		if field.Default != nil {
			s.Add(subject, name+":default="+string(field.Default.Raw))
		}
		for _, value := range field.Enum {
			s.Add(subject, name+"="+string(value.Raw))
		}
		addSchema(s, below, &field)
	}
}
