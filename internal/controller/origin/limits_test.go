package origin_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/controller/capped"
	"dunnage.dev/dunnage/internal/controller/fairshare"
	"dunnage.dev/dunnage/internal/controller/origin"
)

const endless = `{{ range until 99999 }}{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}{{ end }}`

// newCappedWorld also checks that the loads leave no file behind, however they end.
func newCappedWorld(t *testing.T, limits capped.Usage) *world {
	if runtime.GOOS != "linux" {
		t.Skip("memory and CPU time are watched on Linux only")
	}
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Cleanup(func() {
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			t.Errorf("these are left: %v", left)
		}
	})
	w := newWorld(t)
	w.configure(origin.Options{Limits: limits})
	return w
}

// lists returns files of custom resources, each with a list of so many empty maps.
func lists(dir string, files, items int) (text string) {
	for i := range files {
		text += fmt.Sprintf("-- %s%d.json --\n", dir, i) +
			fmt.Sprintf(`{"apiVersion":"example.com/v1","kind":"Rows","metadata":{"name":"r%d"},"rows":[%s{}]}`+"\n",
				i, strings.Repeat("{},", items))
	}
	return text
}

func TestEveryFormIsBoundedInMemory(t *testing.T) {
	w := newCappedWorld(t, capped.Usage{Memory: 96 << 20})
	doubling := "-- a.yaml --\n" + configMap("a") + "data: {text: " + strings.Repeat("y", 9000) + "}\n" +
		"-- kustomization.yaml --\nresources: [a.yaml]\npatches:\n- target: {name: a}\n  patch: |\n"
	for i := range 30 {
		doubling += fmt.Sprintf("    - {op: copy, from: /data, path: /data/k%d}\n", i)
	}
	for name, files := range map[string]string{
		"template":      template(`{{ repeat 900000000 "x" | len }}`),
		"recursion":     template(`{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ $d }}`),
		"kustomization": doubling,
		"plain files":   lists("", 8, 500_000),
		"OLM bundle": lists("manifests/", 8, 500_000) +
			"-- metadata/annotations.yaml --\nannotations: {operators.operatorframework.io.bundle.mediatype.v1: registry+v1, " +
			"operators.operatorframework.io.bundle.package.v1: rows}\n",
	} {
		t.Run(name, func(t *testing.T) {
			refused(t, w.load(w.packed(files)), "[limit-exceeded] : the source takes more memory than the limit of 96 MiB")
		})
	}
	equal(t, w.load(w.packed(template(""))), "a")
}

func TestEveryFormIsBoundedInProcessorTime(t *testing.T) {
	w := newCappedWorld(t, capped.Usage{CPU: time.Second})
	var branches []string
	for i := range 60 {
		branches = append(branches, fmt.Sprintf(`"d%d": {"allOf": [{"$ref": "#/$defs/d%d"}, {"$ref": "#/$defs/d%[2]d"}]}`, i, i+1))
	}
	schema := `{"$ref": "#/$defs/d0", "$defs": {` + strings.Join(branches, ",") + `, "d60": {}}}`
	for _, files := range []string{template(endless), chart("-- values.schema.json --\n" + schema)} {
		refused(t, w.load(w.packed(files)), "more CPU time than the limit of 1s")
	}
}

func TestDownloadsAreBoundedTogether(t *testing.T) {
	w := newCappedWorld(t, capped.Usage{Disk: 2 << 20})
	w.HandleFunc("web.example.com/", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	large := w.packed("-- a.yaml --\n" + configMap("a") + "-- filler --\n" + strings.Repeat("0", 3<<19))
	refused(t, w.load(large, large, w.at("https://web.example.com/a.yaml")), "more disk space than the limit of 2 MiB")
}

func TestWhatTheControllerTakesIsBounded(t *testing.T) {
	w := newWorld(t)
	heavy := w.packed(lists("", 2, 400_000))
	refused(t, w.load(heavy), "more than the limit of 48 MiB")
	result, err := w.loader.Load(t.Context(), origin.Request{Sources: []origin.Source{heavy}, Administrator: true})
	must(t, err)
	equal(t, len(result.Bundle.Objects), 2)

	repeated := w.packed(chart(""))
	values := origin.Values{Data: []byte("# " + strings.Repeat("x", 1<<20))}
	for range 33 {
		repeated.Values = append(repeated.Values, values)
	}
	refused(t, w.load(repeated), "larger than the limit of 32 MiB")

	for _, files := range []string{template(`{{ fail (repeat 1000000 "x") }}`), "-- a.yaml --\n" + strings.Repeat("kind: A\n---\n", 5000)} {
		said := w.load(w.packed(files))
		if refused(t, said, "\n["); len(said) > 20_000 {
			t.Errorf("the findings have %d bytes", len(said))
		}
	}
}

func TestABundleWaitsForRoom(t *testing.T) {
	w, budget := newWorld(t), fairshare.NewBudget(2<<20, 0)
	taken := budget.For("team")
	must(t, taken.Grow(t.Context(), 1<<20))
	request := origin.Request{Sources: []origin.Source{w.packed(template(""))}, Memory: budget.For("other")}
	_, err := w.loader.Load(t.Context(), request)
	must(t, err)

	var loading sync.WaitGroup
	request.Memory = budget.For("team")
	freed := make(chan struct{})
	loading.Go(func() {
		result, err := w.loader.Load(t.Context(), request)
		select {
		case <-freed:
			equal(t, err == nil && result.Bundle != nil, true)
		default:
			t.Error("it did not wait")
		}
	})
	time.Sleep(time.Second)
	close(freed)
	taken.Close()
	loading.Wait()
}

func TestLoadsThatNeverEndHoldUpNoOtherTenantAndCanBeInterrupted(t *testing.T) {
	w := newCappedWorld(t, capped.Usage{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	started, ended := make(chan bool, 3), make(chan error, 3)
	request := origin.Request{Namespace: "greedy", Sources: []origin.Source{w.packed(template(endless))}}
	request.Previous = func(context.Context) (*bundle.Previous, error) { started <- true; return nil, nil }
	for range cap(ended) {
		go func() { _, err := w.loader.Load(ctx, request); ended <- err }()
		<-started
	}
	equal(t, w.load(w.packed(template(""))), "a")
	equal(t, len(ended), 0)
	cancel()
	for range cap(ended) {
		equal(t, errors.Is(<-ended, context.Canceled), true)
	}
}
