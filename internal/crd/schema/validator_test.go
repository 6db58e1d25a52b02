package schema

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/crd/schema/crdtest"
)

func TestValidate(t *testing.T) {
	v := NewValidator(patched(crdtest.CRD(crdtest.Root("v1", `
		status: {type: object, properties: {phase: {type: string, enum: [Ready]}}},
		spec: {type: object, required: [mode], properties: {
			mode: {type: string, default: auto},
			size: {type: integer, maximum: 5},
			replicas: {type: integer},
			id: {type: string, x-kubernetes-validations: [{rule: self == oldSelf}]},
			even: {type: integer, x-kubernetes-validations: [{rule: self % 2 == 0}]},
			tags: {type: array, items: {type: string}, x-kubernetes-list-type: set},
			ref: {type: object, required: [name], properties: {name: {type: string}}},
			pod: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}}}`),
		crdtest.Unserved(crdtest.V("v0", ""))),
		"", "subresources: {status: {}, scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}}"))
	for _, c := range []struct {
		name, version, obj, old string
		want                    []string
	}{
		{"a default fills a required field", "v1", "spec: {}", "", nil},
		{"null is pruned", "v1", "spec: {size: null}", "", nil},
		{"status is ignored", "v1", "status: {phase: Odd}", "", nil},
		{"a generated name", "v1", "metadata: {generateName: a-}", "", nil},
		{"unserved", "v0", "spec: {}", "", []string{"apiVersion"}},
		{"all at once", "v1", "spec: {size: 6, even: 1, colour: red}", "", []string{"unknown spec.colour", "spec.even", "spec.size"}},
		{"a wrong type", "v1", "spec: {size: large}", "", []string{"spec.size"}},
		{"required", "v1", "spec: {ref: {}}", "", []string{"missing spec.ref.name"}},
		{"a set", "v1", "spec: {tags: [a, a]}", "", []string{"spec.tags[1]"}},
		{"scale", "v1", "spec: {replicas: -1}", "", []string{"spec.replicas"}},
		{"metadata", "v1", "metadata: {name: A, lables: {}}", "", []string{"unknown metadata.lables", "metadata.name"}},
		{"embedded", "v1", "spec: {pod: {apiVersion: v1}}", "", []string{"missing spec.pod.kind"}},
		{"a transition rule", "v1", "spec: {id: b}", "spec: {id: a}", []string{"spec.id"}},
		{"unchanged faults are let through", "v1", "spec: {size: 6, even: 1, tags: [a, a], mode: m}", "spec: {size: 6, even: 1, tags: [a, a]}", nil},
		{"changed faults are not", "v1", "spec: {size: 7, even: 3}", "spec: {size: 6, even: 1}", []string{"spec.even", "spec.size"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var old *unstructured.Unstructured
			if c.old != "" {
				old = crdtest.Widget(c.version, c.old)
			}
			obj := crdtest.Widget(c.version, c.obj)
			if obj.GetGenerateName() != "" {
				obj.SetName("")
			}
			before := encode(obj)
			problems, err := v.Validate(t.Context(), obj, old)
			var got []string
			for _, p := range problems {
				if p.Unknown {
					p.Field = "unknown " + p.Field
				} else if p.Missing {
					p.Field = "missing " + p.Field
				}
				got = append(got, p.Field)
			}
			if err != nil || !slices.Equal(got, c.want) || encode(obj) != before {
				t.Errorf("got %v, %v, want %q and the object unchanged", problems, err, c.want)
			}
		})
	}
}

func TestValidateWithAnUnusableSchema(t *testing.T) {
	if _, err := NewValidator(withField("description: no type")).Validate(t.Context(), crdtest.Widget("v1", ""), nil); err == nil {
		t.Error("no error")
	}
}
