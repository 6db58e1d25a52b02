package project

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"

	"dunnage.dev/dunnage/internal/object/health/rule"
	"dunnage.dev/dunnage/internal/test/schemas"
)

const schemaFile = "../../../docs/dunnage.schema.json"

func TestTheSchemaHasTheFieldsOfTheTypes(t *testing.T) {
	schema := schemas.Compile(t, schemaFile)
	schemas.WantFieldsOf[Project](t, schema)
	if got := *schema.Properties["readiness"].Items.(*jsonschema.Schema).Properties["ready"].MaxLength; got != rule.MaxLength {
		t.Errorf("a rule may have %d bytes, and the schema says %d", rule.MaxLength, got)
	}
}

// manualSection returns what the manual says of dunnage.yaml. The rest of that page has examples of other files.
func manualSection(t *testing.T) string {
	t.Helper()
	page, err := os.ReadFile("../../../docs/reference/sources.md")
	if err != nil {
		t.Fatal(err)
	}
	_, rest, found := strings.Cut(string(page), "\n## dunnage.yaml\n")
	if !found {
		t.Fatal("the manual has no section on dunnage.yaml")
	}
	section, _, _ := strings.Cut(rest, "\n## ")
	return section
}

func TestTheSchemaAndTheReaderAgree(t *testing.T) {
	files := map[string]bool{
		"{}":                                     true,
		"sources: [a.yaml, {location: b}]":       true,
		"readiness: [{kind: A, failed: 'true'}]": true,

		"patches: [{path: a, target: {kind: A}}]":                  true,
		"patches: [{target: {kind: A}}]":                           false,
		"patches: [{path: a, patch: b}]":                           false,
		"patches: [{patch: {kind: A}}]":                            false,
		"patches: [{path: a, target: {labels: a}}]":                false,
		"source: [a.yaml]":                                         false,
		"sources: a.yaml":                                          false,
		"sources: ['-']":                                           false,
		"sources: [{version: '1'}]":                                false,
		"sources: [{location: a, version: 1.10}]":                  false,
		"runtimeKinds: [{kind: Plan}]":                             false,
		"runtimeKinds: [{group: a.b/v1, kind: Plan}]":              false,
		"runtimeKinds: [{group: a.b, kind: Plan, optional: 'no'}]": false,
		"readiness: [{kind: A}]":                                   false,
		"readiness: [{ready: 'true'}]":                             false,
		"ignoreFields: [{kind: A, fields: []}]":                    false,
		"ignoreFields: [{kind: A, fields: [/spec]}]":               false,
		"ignoreFields: [{kind: A, fields: ['a[b']}]":               false,
		"ignoreFields: [{kind: A, fields: [a..b]}]":                false,
		"ignoreFields: [{kind: A, fields: ['a,b']}]":               false,
	}
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(manualSection(t), -1)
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
		var faults []string
		fault := func(_, format string, args ...any) { faults = append(faults, fmt.Sprintf(format, args...)) }
		var p Project
		p.decode(content, fault)
		if p.check(fault); (len(faults) == 0) != valid {
			t.Errorf("%s: the reader says %q", text, strings.Join(faults, "; "))
		}
	}
}

func TestAValueOfTheWrongTypeIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"sources: a.yaml": "sources",
		"sources: [a, 3]": "sources[1]",
		"sources: [{location: a, values: [b], valueFiles: [1]}]": "sources[0].valueFiles[0] sources[0].values",
		"runtimeKinds: [{kind: A}, {kind: Y, optional: maybe}]":  "runtimeKinds[1].kind runtimeKinds[1].optional",
		"readiness: [{kind: A, name: 1, ready: true}]":           "readiness[0].name readiness[0].ready",
		"ignoreFields: [{kind: A, fields: spec.x}]":              "ignoreFields[0].fields",
	} {
		var content map[string]any
		if err := yaml.Unmarshal([]byte(text), &content); err != nil {
			t.Fatal(err)
		}
		var fields []string
		new(Project).decode(content, func(field, _ string, _ ...any) { fields = append(fields, field) })
		if got := strings.Join(fields, " "); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
