package origin_test

import (
	"context"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/controller/origin"
	"dunnage.dev/dunnage/internal/source/remotetest"
	"dunnage.dev/dunnage/source"
)

func TestMain(m *testing.M) {
	origin.Child()
	os.Exit(m.Run())
}

func template(text string) string {
	return "-- Chart.yaml --\n" + chartFile + "-- templates/a.yaml --\n" + configMap("a") + text + "\n"
}

func given(previous *bundle.Previous) func(context.Context) (*bundle.Previous, error) {
	return func(context.Context) (*bundle.Previous, error) { return previous, nil }
}

func sameObjects(t *testing.T, got, want *bundle.Bundle) {
	t.Helper()
	if got == nil || want == nil || len(got.Objects) != len(want.Objects) {
		t.Fatalf("got %.300v, want %.300v", got, want)
	}
	for i, o := range got.Objects {
		if !reflect.DeepEqual(o.Object, want.Objects[i].Object) {
			t.Errorf("got %v, want %v", o.Object, want.Objects[i].Object)
		}
	}
}

func TestAChartRendersAsOnTheCommandLine(t *testing.T) {
	const values = "{list: [], map: {}, none: null, gone: null, big: 10000000, half: 0.5, text: '1', sub: {enabled: true}}"
	files := template(`data:
  values: {{ printf "%#v" .Values | quote }}
  rest: {{ list .Release .Chart.Name .Capabilities.KubeVersion (.Capabilities.APIVersions.Has "apps/v1") (.Files.Get "file") (lookup "v1" "Secret" "a" "b") | toJson | quote }}
  drawn: {{ randAlpha 20 }}`) + "-- file --\ntext\n-- values.yaml --\ngone: here\n-- charts/sub/Chart.yaml --\n{apiVersion: v2, name: sub, version: 1.0.0}\n-- charts/sub/templates/a.yaml --\n" +
		configMap("sub-{{ .Values.enabled }}")
	w, dir := newWorld(t), t.TempDir()
	s := w.packed(files)
	s.Values = []origin.Values{{Data: []byte(values)}}
	request := origin.Request{Sources: []origin.Source{s}}
	first, err := w.loader.Load(t.Context(), request)
	must(t, err)

	// What one process has drawn, the others draw again.
	previous := &bundle.Previous{Revision: 1, Bundle: first.Bundle}
	request.Previous = given(previous)
	second, err := w.loader.Load(t.Context(), request)
	must(t, err)
	sameObjects(t, second.Bundle, first.Bundle)
	remotetest.Write(t, filepath.Join(dir, "app"), files)
	remotetest.Write(t, dir, "-- given.yaml --\n"+values)
	direct, _, err := source.Load(t.Context(), []string{filepath.Join(dir, "app")},
		source.Options{Previous: previous, Chart: source.ChartOptions{ValueFiles: []string{filepath.Join(dir, "given.yaml")}}})
	must(t, err)
	sameObjects(t, first.Bundle, direct)

	refused(t, w.load(w.packed(template(`{{ fail "no name" }}`))), "templates/a.yaml:5: the template fails: no name")
}

func TestAGeneratedSecretStaysUntilTheSpecAsksForAnother(t *testing.T) {
	w := newWorld(t)
	s := w.packed(template("---\n{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: {{ randAlpha 20 }} } }"))
	var previous *bundle.Previous
	password := func(values string, regenerate ...string) string {
		s.Values, s.Regenerate = []origin.Values{{Data: []byte(values)}}, regenerate
		result, err := w.loader.Load(t.Context(), origin.Request{Sources: []origin.Source{s}, Previous: given(previous)})
		if result.Bundle == nil {
			t.Fatal(result.Findings, err)
		}
		previous = &bundle.Previous{Revision: 1, Bundle: result.Bundle}
		return fmt.Sprint(result.Bundle.Objects[1].Object["stringData"])
	}
	first := password("size: 1")
	equal(t, password("size: 2"), first)
	second := password("size: 2", "login")
	equal(t, second == first, false)
	equal(t, password("size: 3", "login"), second)
}

// history is a bundle.History of bundles in memory, newest first.
type history []*bundle.Bundle

func (h history) Bundles(context.Context) iter.Seq2[*bundle.Bundle, error] {
	return func(yield func(*bundle.Bundle, error) bool) {
		for _, b := range h {
			if !yield(b, nil) {
				return
			}
		}
	}
}

func TestAGeneratedSecretThatComesBackHasItsEarlierValue(t *testing.T) {
	w := newWorld(t)
	s := w.packed(template("{{ if .Values.db }}\n---\n" +
		"{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: {{ randAlpha 20 }} } }\n{{ end }}"))
	load := func(values string, previous *bundle.Previous) *bundle.Bundle {
		s.Values = []origin.Values{{Data: []byte(values)}}
		result, err := w.loader.Load(t.Context(), origin.Request{Sources: []origin.Source{s}, Previous: given(previous)})
		if result.Bundle == nil {
			t.Fatal(result.Findings, err)
		}
		return result.Bundle
	}
	first := load("db: true", nil)
	without := load("db: false", &bundle.Previous{Revision: 1, Bundle: first})
	again := load("db: true", &bundle.Previous{Revision: 3, Bundle: without, Earlier: history{without, first}})
	equal(t, fmt.Sprint(again.Objects[1].Object["stringData"]), fmt.Sprint(first.Objects[1].Object["stringData"]))
}
