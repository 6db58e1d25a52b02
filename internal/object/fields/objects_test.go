package fields_test

import (
	"encoding/json"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

type owners = []metav1.ManagedFieldsEntry

// parse reads the fields of an object, given as a YAML map without its braces.
func parse(t testing.TB, text string, entries ...metav1.ManagedFieldsEntry) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte("{"+text+"}"), &object.Object); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	if len(entries) > 0 {
		object.SetManagedFields(entries)
	}
	return object
}

// by says that a manager owns a set of fields, given as JSON. Only Dunnage applies, and only hpa writes through /scale.
func by(manager, set string) metav1.ManagedFieldsEntry {
	e := metav1.ManagedFieldsEntry{Manager: manager, Operation: metav1.ManagedFieldsOperationUpdate, FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(set)}
	switch manager {
	case "dunnage":
		e.Operation = metav1.ManagedFieldsOperationApply
	case "hpa":
		e.Subresource = "scale"
	}
	return e
}

// same compares all but the metadata.
func same(t testing.TB, got *unstructured.Unstructured, want string) {
	t.Helper()
	text := func(object *unstructured.Unstructured) string {
		object = object.DeepCopy()
		delete(object.Object, "metadata")
		data, err := json.Marshal(object.Object)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	if a, b := text(got), text(parse(t, want)); a != b {
		t.Errorf("got  %s\nwant %s", a, b)
	}
}

const secret = "apiVersion: v1, kind: Secret, "
