package crdcheck

import (
	"context"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"

	"dunnage.dev/dunnage/internal/crdcheck/crdtest"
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

func takesAndKeeps(t *rapid.T, crd CRD, version string, s sample) {
	t.Helper()
	e := mustEndpoint(t, crd, version)
	for _, obj := range s.objects {
		errs, kept := e.faults(context.Background(), obj.Object, false), e.sifted(obj.Object)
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
