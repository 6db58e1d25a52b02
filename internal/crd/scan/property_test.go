package scan

import (
	"context"
	"fmt"
	"reflect"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/crd/schema/crdtest"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
)

// parts is how many schemas, each with objects of its own, share a CRD. The
// server takes longer over a change of CRD than over all the rest.
const parts = 12

// trial is a change to the schema of one top-level field.
type trial struct {
	field    string
	from, to crdtest.Schema
}

func drawValid(t *rapid.T, draw func(*rapid.T) crdtest.Schema) crdtest.Schema {
	for range 20 {
		spec := draw(t)
		// A default here would reach the objects of the other trials.
		if spec.Default == nil && len(must(crdschema.Refusals(context.Background(), crdtest.CRD(crdtest.WithSpec("v1", spec)), nil))) == 0 {
			return spec
		}
	}
	t.Skip("no valid schema")
	return crdtest.Schema{}
}

// drawChange returns trials, and the CRDs before and after them.
func drawChange(t *rapid.T, next string) (trials []trial, from, to *meta.CRD) {
	before, after := map[string]crdtest.Schema{}, map[string]crdtest.Schema{}
	for i := range parts {
		one := trial{field: fmt.Sprint("part", i), from: drawValid(t, crdtest.Spec)}
		one.to = drawValid(t, func(t *rapid.T) crdtest.Schema { return crdtest.Changed(t, one.from) })
		trials, before[one.field], after[one.field] = append(trials, one), one.from, one.to
	}
	old := crdtest.Of("v1", crdtest.Schema{Type: "object", Properties: before})
	versions := []crdtest.Version{crdtest.Of(next, crdtest.Schema{Type: "object", Properties: after})}
	if next != old.Name {
		versions = append(versions, crdtest.Unserved(old))
	}
	return trials, crdtest.CRD(old), crdtest.CRD(versions...)
}

// tryCreate gives a new object one field, and returns the server's copy, or nil
// if it is invalid. It patches, because an apply would judge types by itself.
func (s *scene) tryCreate(version, name, field string, value any) *unstructured.Unstructured {
	s.t.Helper()
	s.add(version, name, "")
	patch := must(json.Marshal([]any{map[string]any{"op": "add", "path": "/" + field, "value": value}}))
	obj, err := s.Dynamic.Resource(kube.Resource(s.live, version)).Patch(s.outer.Context(), name, types.JSONPatchType, patch, metav1.PatchOptions{})
	if apierrors.IsInvalid(err) {
		return nil
	}
	return must(obj, err)
}

// loses reports whether after lacks a value of before that is not what s gives by default.
func loses(before, after any, s crdtest.Schema) bool {
	switch before := before.(type) {
	case map[string]any:
		now, ok := after.(map[string]any)
		for key, value := range before {
			below, named := s.Properties[key]
			if s.AdditionalProperties != nil {
				below = *s.AdditionalProperties.Schema
			}
			if (!named || !isDefault(below, value)) && loses(value, now[key], below) {
				return true
			}
		}
		return !ok
	case []any:
		now, ok := after.([]any)
		for i := 0; ok && i < len(before); i++ {
			var item crdtest.Schema
			if s.Items != nil {
				item = *s.Items.Schema
			}
			ok = !loses(before[i], now[i], item)
		}
		return !ok
	}
	return before != nil && after == nil
}

// completed returns a value of s with the defaults that lie below it.
func completed(value any, s crdtest.Schema) any {
	switch value := value.(type) {
	case map[string]any:
		for key, below := range s.Properties {
			if v, ok := value[key]; below.Default != nil && (!ok || v == nil && !below.Nullable) {
				value[key] = defaultOf(below)
			} else if ok {
				completed(v, below)
			}
		}
		if s.AdditionalProperties != nil {
			for _, v := range value {
				completed(v, *s.AdditionalProperties.Schema)
			}
		}
	case []any:
		for i := 0; s.Items != nil && i < len(value); i++ {
			completed(value[i], *s.Items.Schema)
		}
	}
	return value
}

func defaultOf(s crdtest.Schema) (value any) {
	if err := json.Unmarshal(s.Default.Raw, &value); err != nil {
		panic(err)
	}
	return completed(value, s)
}

func isDefault(s crdtest.Schema, value any) bool {
	return s.Default != nil && reflect.DeepEqual(defaultOf(s), value)
}

// The server is asked twice of each object: what it gives back after the change,
// and whether it takes that as a new value, for which nothing is ratcheted.
func TestTheVerdictIsWhatTheServerThenDoes(t *testing.T) {
	seen := map[string]int{}
	crdtest.Check(t, 10, func(rt *rapid.T) {
		s := newScene(t)
		s.t = rt
		next := rapid.SampledFrom([]string{"v1", "v2"}).Draw(rt, "version")
		trials, from, to := drawChange(rt, next)
		s.install(from)
		stored := map[string][]*unstructured.Unstructured{}
		for _, one := range trials {
			for i := range 3 {
				if obj := s.tryCreate("v1", fmt.Sprint(one.field, "-", i), one.field, crdtest.Object(rt, "v1", one.from).Object["spec"]); obj != nil {
					stored[one.field] = append(stored[one.field], obj)
				}
			}
		}

		// A finding names only so many objects and fields, so each object gets a scan.
		said := map[plan.Code]sets.Set[string]{code.FieldInUse: {}, code.ObjectsInvalid: {}, code.DefaultChanges: {}}
		for _, objects := range stored {
			for _, obj := range objects {
				for _, f := range s.scan(to, Options{Project: only(obj.GetName())}).Findings {
					said[f.Code].Insert(obj.GetName())
				}
			}
		}

		s.install(must(crdschema.Bridge(s.live, s.own(to))))
		s.settle(to, next)
		for _, one := range trials {
			for _, obj := range stored[one.field] {
				name, before := obj.GetName(), obj.Object[one.field]
				after, present := must(s.Get(t.Context(), kube.Resource(s.live, next), "", name)).Object[one.field]
				lost, invalid := loses(before, after, one.from), present && s.tryCreate(next, name+"-again", one.field, after) == nil
				if lost != said[code.FieldInUse].Has(name) || invalid != said[code.ObjectsInvalid].Has(name) {
					rt.Fatalf("%s became %s; lost %v, invalid %v; the scan said %v of %s\nfrom %s\nto %s", must(json.Marshal(before)), must(json.Marshal(after)),
						lost, invalid, said, name, must(json.Marshal(one.from)), must(json.Marshal(one.to)))
				}
				if gained := loses(after, before, crdtest.Schema{}); gained && !said[code.DefaultChanges].Has(name) {
					rt.Fatalf("%s became %s with no warning", must(json.Marshal(before)), must(json.Marshal(after)))
				}
				seen[fmt.Sprint("lost ", lost)]++
				seen[fmt.Sprint("invalid ", invalid)]++
			}
		}
	})
	if t.Log(seen); len(seen) < 4 {
		t.Errorf("some verdict never came up: %v", seen)
	}
}

func only(name string) func(*unstructured.Unstructured) *unstructured.Unstructured {
	return func(obj *unstructured.Unstructured) *unstructured.Unstructured {
		if obj.GetName() != name {
			return nil
		}
		return obj
	}
}

// settle installs crd, and waits until requests meet its schema: nothing else
// shows that for certain. The mark is a field that only that schema has.
func (s *scene) settle(crd *meta.CRD, version string) {
	crd = crd.DeepCopy()
	meta.Version(crd, version).Schema.OpenAPIV3Schema.Properties["mark"] = crdtest.Schema{Type: "boolean"}
	s.install(crd)
	sandboxtest.Eventually(s.outer, func() error {
		_, err := s.write("mark", crdtest.Widget(version, "mark: true"), metav1.DryRunAll)
		return err
	})
}
