package stackfile

import (
	"os"
	"regexp"
	"testing"

	"sigs.k8s.io/yaml"

	"dunnage.dev/dunnage/internal/test/schemas"
)

const schemaFile = "../../../../docs/stack.schema.json"

func TestTheSchemaHasTheFieldsOfTheTypes(t *testing.T) {
	schemas.WantFieldsOf[document](t, schemas.Compile(t, schemaFile))
}

func TestTheSchemaAndTheReaderAgree(t *testing.T) {
	files := map[string]bool{
		"{x-a: 1, releases: [{name: a, enabled: false}], environments: {prod: null}}": true,
		"releases: [{name: a, sources: [a], timeout: 1m30s, allow: [volume-data=a]}]": true,

		"{}":                                                        false,
		"releases: [{name: a}]":                                     false,
		"releases: [{sources: [a]}]":                                false,
		"releases: [{name: A, sources: [a]}]":                       false,
		"releases: [{name: a, sources: ['-']}]":                     false,
		"releases: [{name: a, sources: [a], timeout: 60}]":          false,
		"releases: [{name: a, sources: [a], labels: {tier: 1}}]":    false,
		"releases: [{name: a, sources: [a], allow: [volume-data]}]": false,
		"{releases: [{name: a, sources: [a]}], environments: {b: {releases: {a: {x: 1}}}}}": false,
	}
	manual, err := os.ReadFile("../../../../docs/guides/stacks.md")
	if err != nil {
		t.Fatal(err)
	}
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(manual), -1)
	if len(examples) == 0 {
		t.Error("the manual has no example")
	}
	for _, example := range examples {
		files[example[1]] = true
	}
	schema := schemas.Compile(t, schemaFile)
	for text, valid := range files {
		var content map[string]any
		if err := yaml.Unmarshal([]byte(text), &content); err != nil {
			t.Fatal(err)
		}
		if err := schema.Validate(content); (err == nil) != valid {
			t.Errorf("%s: the schema says %v", text, err)
		}
		if _, findings := readText(t, text, ""); findings.Refused() == valid {
			t.Errorf("%s: the reader says %q", text, describe(findings))
		}
	}
}
