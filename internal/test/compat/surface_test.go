package compat_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	extensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"dunnage.dev/dunnage/internal/cli/planfile"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/release/store"
	"dunnage.dev/dunnage/internal/source/project"
	"dunnage.dev/dunnage/internal/test/compat"
)

func TestCompatibility(t *testing.T) {
	s := compat.Surface{}
	s.JSON("record", record.Record{})
	s.JSON("record's manifest", store.Manifest{})
	s.JSON("saved plan", planfile.File{})
	s.JSON("dunnage.yaml", project.Project{})
	s.Add("field managers", meta.Manager, meta.ClaimManager)

	// A program cannot list a package's constants, so these come from the source.
	for _, c := range []struct{ subject, files, pattern string }{
		{"finding codes", "internal/finding/code/*.go", `=\s*(?:plan\.Code\()?"(.*?)"`},
		{"labels and annotations", "internal/*/*.go internal/*/*/*.go internal/*/*/*/*.go", `= "((?:\w+\.)?dunnage\.dev/[a-z-]*)"`},
		{"parameters of the console", "internal/console/routes.go", `(?:query\.Get|number)\("(\w+)"`},
		{"metrics", "internal/controller/*/*.go", `"(dunnage_\w+)"`},
		{"values of check's effect", "internal/command/check/*.go", ` Effect += "(.*?)"`},
		{"values of rehearse's verdict", "internal/command/rehearse/verdict/*.go", ` Verdict += "(.*?)"`},
		{"values of split's state", "internal/cli/report/*.go", ` FileState += "(.*?)"`},
		{"values of restore's crd", "internal/backup/*.go", ` CRDChange += "(.+?)"`},
	} {
		each(t, c.files, func(_ string, data []byte) {
			for _, match := range regexp.MustCompile(c.pattern).FindAllSubmatch(data, -1) {
				s.Add(c.subject, string(match[1]))
			}
		})
	}
	// The tests of each format read these. One that is written anew would prove nothing.
	each(t, "internal/*/testdata/format* internal/*/*/testdata/format*", func(path string, data []byte) {
		s.Add(path, fmt.Sprintf("sha256:%x", sha256.Sum256(bytes.ReplaceAll(data, []byte("\r"), nil))))
	})
	each(t, "deploy/crds/*_*.yaml deploy/rukpak/*_*.yaml", func(path string, data []byte) {
		var crd extensionsv1.CustomResourceDefinition
		if err := yaml.Unmarshal(data, &crd); err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		s.Add(crd.Name, append([]string{crd.Spec.Names.Kind, string(crd.Spec.Scope)}, crd.Spec.Names.ShortNames...)...)
		for _, v := range crd.Spec.Versions {
			s.Add(crd.Name, fmt.Sprintf("%s:served=%t", v.Name, v.Served))
			addSchema(s, crd.Spec.Names.Kind+" "+v.Name+" ", v.Schema.OpenAPIV3Schema)
		}
	})
	s.Keep(t)
}

// each reads the files, tests apart, that match patterns from the module's root.
func each(t *testing.T, patterns string, use func(path string, data []byte)) {
	t.Helper()
	for pattern := range strings.FieldsSeq(patterns) {
		paths, _ := filepath.Glob("../../../" + pattern) // What is not found breaks its promises.
		for _, path := range paths {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			if !strings.HasSuffix(path, "_test.go") {
				use(strings.TrimPrefix(filepath.ToSlash(path), "../../../"), data)
			}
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
