package schema

import (
	"context"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"

	"dunnage.dev/dunnage/internal/crd/schema/crdtest"
)

// sample is a valid CRD with one version, and objects as it would store them.
type sample struct {
	spec    props
	crd     CRD
	objects []*unstructured.Unstructured
}

func drawSample(t *rapid.T, version string, draw func(*rapid.T) props) sample {
	var s sample
	for attempt := 0; s.crd == nil || len(mustRefusals(t, s.crd, nil)) > 0; attempt++ {
		if attempt == 10 {
			t.Skip("no valid schema")
		}
		s.spec = draw(t)
		s.crd = crdtest.CRD(crdtest.WithSpec(version, s.spec))
	}
	e := mustEndpoint(t, s.crd, version)
	for range 8 {
		obj := crdtest.Object(t, version, s.spec)
		if _, _ = e.decode(obj.Object, false); len(e.faults(context.Background(), obj.Object, false)) == 0 {
			s.objects = append(s.objects, obj)
		}
	}
	return s
}

func (s sample) changed(t *rapid.T, version string) sample {
	return drawSample(t, version, func(t *rapid.T) props { return crdtest.Changed(t, s.spec) })
}

func mustRefusals(t rapid.TB, crd, live CRD) []Problem {
	t.Helper()
	problems, err := Refusals(context.Background(), crd, live)
	if err != nil {
		t.Fatal(err)
	}
	return problems
}

func mustEndpoint(t rapid.TB, crd CRD, version string) *endpoint {
	t.Helper()
	e, err := newEndpoint(crd, versionOf(crd, version))
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// mustBridge returns a bridge that the server takes as an update of from.
func mustBridge(t rapid.TB, from, to CRD) CRD {
	t.Helper()
	bridge, err := Bridge(from, to)
	if err != nil {
		t.Fatal(err)
	}
	if problems := mustRefusals(t, bridge, from); len(problems) > 0 {
		t.Fatalf("the server refuses the bridge of %s: %v", to.Name, problems)
	}
	return bridge
}

func takesAndKeeps(t rapid.TB, crd CRD, version string, s sample) {
	t.Helper()
	e := mustEndpoint(t, crd, version)
	for _, obj := range s.objects {
		errs, kept := e.faults(context.Background(), obj.Object, false), e.pruned(obj.Object)
		if len(errs) > 0 || encode(kept) != encode(obj.Object) {
			t.Fatalf("the object %s\nof %s\nbecomes %s %v\nunder %s", encode(obj.Object["spec"]), encode(s.spec), encode(kept["spec"]), errs, encode(schemaOf(e.version)))
		}
	}
}

func TestWideningTakesAndKeepsEveryObject(t *testing.T) {
	widenings := 0
	crdtest.Check(t, 1000, func(t *rapid.T) {
		a := drawSample(t, "v1", crdtest.Spec)
		b := a.changed(t, "v1")
		for _, pair := range [][2]sample{{a, b}, {b, a}} {
			from, to := pair[0], pair[1]
			diff := Compare(from.crd, to.crd)
			if !diff.Narrows() || Covers(to.crd, from.crd) {
				takesAndKeeps(t, to.crd, "v1", from)
			}
			if !diff.Narrows() && !diff.Empty() && len(from.objects) > 0 {
				widenings++
			}
		}
	})
	if widenings < 100 {
		t.Errorf("only %d widenings were tried", widenings)
	}
}

func TestBridgeTakesAndKeepsTheObjectsOfBoth(t *testing.T) {
	crdtest.Check(t, 500, func(t *rapid.T) {
		a := drawSample(t, "v1", crdtest.Spec)
		version := rapid.SampledFrom([]string{"v1", "v2"}).Draw(t, "version")
		b := a.changed(t, version)
		before := encode([]CRD{a.crd, b.crd})
		bridge := mustBridge(t, a.crd, b.crd)
		if encode([]CRD{a.crd, b.crd}) != before {
			t.Fatal("Bridge changed its arguments")
		}
		// A run that is killed, or fails, starts again from the bridge.
		for _, wide := range []CRD{bridge, mustBridge(t, bridge, b.crd), mustBridge(t, bridge, a.crd)} {
			for _, name := range []string{"v1", version} {
				takesAndKeeps(t, wide, name, a)
				takesAndKeeps(t, wide, name, b)
				if schemaOf(versionOf(wide, name)).XPreserveUnknownFields != nil {
					t.Fatalf("the bridge gives up its schema, from %s\nto %s", encode(a.spec), encode(b.spec))
				}
			}
		}
	})
}

// A change that is found harmless must not be refused half way, when objects
// have taken up the bridge's defaults, or have been created for the new schema.
func TestAHarmlessChangeStaysSoAtEveryStage(t *testing.T) {
	crdtest.Check(t, 300, func(t *rapid.T) {
		a := drawSample(t, "v1", crdtest.Spec)
		next := rapid.SampledFrom([]string{"v1", "v2"}).Draw(t, "version")
		b := a.changed(t, next)
		if next != "v1" && rapid.Bool().Draw(t, "v1 stays") {
			b.crd = crdtest.CRD(b.crd.Spec.Versions[0], a.crd.Spec.Versions[0])
		}
		// The bridge has b's defaults. If a's default for an object held a field that
		// b drops, the last scan cannot tell that field from a user's, and refuses.
		edit(a.spec.DeepCopy(), "", func(p *props, _ string) {
			if strings.Contains(canonical(p.Default), `{"`) {
				t.Skip("a default with fields")
			}
		})
		rewrites := Rewrites(a.crd, b.crd)
		refusals := func(from, to CRD, rewrites bool, obj *unstructured.Unstructured) []Harm {
			j, err := NewJudge(from, to, JudgeOptions{Rewrites: rewrites})
			if err != nil {
				t.Fatal(err)
			}
			harms, err := j.Object(context.Background(), obj)
			if err != nil {
				t.Fatal(err)
			}
			return slices.DeleteFunc(harms, func(h Harm) bool { return h.Kind != Lost && h.Kind != Invalid })
		}
		wide := mustBridge(t, a.crd, b.crd)
		moved := crdtest.Stored(wide, "v1", next)
		for i := range moved.Spec.Versions {
			moved.Spec.Versions[i].Storage = moved.Spec.Versions[i].Name == next
		}
		last := moved
		if rewrites {
			last = crdtest.Stored(moved, next)
		}
		harmless := slices.DeleteFunc(a.objects, func(obj *unstructured.Unstructured) bool {
			return len(refusals(a.crd, b.crd, rewrites, writtenThrough("v1", obj))) > 0
		})
		for _, obj := range slices.Concat(harmless, b.objects) {
			writer := obj.GroupVersionKind().Version
			for i, stage := range [][2]CRD{{wide, moved}, {last, b.crd}} {
				if i > 0 && rewrites {
					writer = next
				}
				_, _ = mustEndpoint(t, stage[0], storageOf(stage[0])).decode(obj.Object, true)
				if harms := refusals(stage[0], stage[1], false, writtenThrough(writer, obj)); len(harms) > 0 {
					t.Fatalf("%v in %s\nfrom %s\nto %s", harms, encode(obj.Object), encode(stage[0].Spec.Versions), encode(stage[1].Spec.Versions))
				}
			}
		}
	})
}

func writtenThrough(version string, obj *unstructured.Unstructured) *unstructured.Unstructured {
	obj = obj.DeepCopy()
	obj.SetManagedFields([]metav1.ManagedFieldsEntry{{APIVersion: crdtest.Group + "/" + version}})
	return obj
}
