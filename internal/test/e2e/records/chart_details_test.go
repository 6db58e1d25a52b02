package records_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/show"
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
	"dunnage.dev/dunnage/source"
)

// kioskChart loads a chart with one ConfigMap, and two more that are test hooks.
func kioskChart(s *e2e.Scene) *bundle.Bundle {
	dir := s.TempDir() + "/kiosk"
	s.Check(os.CopyFS(dir, fstest.MapFS{
		"Chart.yaml": {Data: []byte(`{apiVersion: v2, name: kiosk, version: 2.1.0, appVersion: "9"}`)},
		"templates/all.yaml": {Data: []byte(`
{apiVersion: v1, kind: ConfigMap, metadata: {name: menu, labels: {helm.sh/chart: kiosk-2.1.0, app.kubernetes.io/version: "9"}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: first, annotations: {helm.sh/hook: test}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: second, annotations: {helm.sh/hook: test}}}
`)},
	}))
	options := source.Options{Release: s.Release.Name, Namespace: s.Release.Namespace, Chart: source.ChartOptions{Set: []string{"seats=4"}}}
	b, findings, err := source.Load(s.Context(), []string{dir}, options)
	if err != nil || findings.Refused() {
		s.Fatal(err, findings)
	}
	return b
}

func applyBundle(s *e2e.Scene, b *bundle.Bundle) e2e.Ending {
	return s.Do(func(ctx context.Context) (*plan.Result, error) { return s.Client.Apply(ctx, s.Release, b, s.Options) })
}

func TestAChartThatWasStoredWithoutDetailsGetsThemWithNoRevision(t *testing.T) {
	s := e2e.NewScene(t)
	b := kioskChart(s)
	old := *b
	old.Details, old.Sources = nil, []bundle.Source{{Location: "kiosk"}} // As release 0.1.0 stored it.
	applyBundle(s, &old).Is(plan.Done)

	history, err := show.History(s.Context(), cluster(s), s.Release)
	s.Check(err)
	if got := fmt.Sprint(history[0].Charts); got != "[{kiosk 2.1.0 9}]" {
		t.Errorf("the labels gave the charts %s", got)
	}
	release, err := show.Open(s.Context(), cluster(s), s.Release, false)
	s.Check(err)
	revision, err := release.Revision(s.Context(), 0)
	s.Check(err)
	values, err := revision.Values("", false)
	if err != nil || fmt.Sprint(values) != "map[kiosk:map[seats:4]]" {
		t.Errorf("the values are %v, %v", values, err)
	}
	if _, err := revision.Values("", true); !errors.Is(err, engine.ErrNoDetails) {
		t.Errorf("computed values: %v", err)
	}
	if _, err := s.Client.Test(s.Context(), s.Release, dunnage.TestOptions{}); !errors.Is(err, engine.ErrNoDetails) {
		t.Errorf("a test of the old revision: %v", err)
	}

	if e := applyBundle(s, b); e.Err != nil || e.Outcome != plan.Unchanged {
		t.Fatal(e.Outcome, e.Err)
	}
	applyBundle(s, b).Is(plan.Unchanged) // This one writes nothing.
	result, err := s.Client.Test(s.Context(), s.Release, dunnage.TestOptions{})
	if err != nil || len(result.Tests) != 2 || result.Revision != 1 {
		t.Errorf("the tests gave %+v, %v", result, err)
	}
	list, err := s.Client.List(s.Context(), s.Release.Namespace)
	s.Check(err)
	if got := fmt.Sprint(list[0].Revision.Charts, list[0].Damage); got != "[{kiosk 2.1.0 9}] []" {
		t.Errorf("the list has %s", got)
	}
}

func TestADeleteRemovesWhatAKilledTestLeft(t *testing.T) {
	s := e2e.NewScene(t)
	b := kioskChart(s)
	applyBundle(s, b).Is(plan.Done)

	ctx, kill := context.WithCancel(s.Context())
	defer kill()
	var dead atomic.Bool
	s.OnRequest(func(r *http.Request) error {
		if dead.Load() || createsSecondHook(r) {
			dead.Store(true)
			kill()
			return errors.New("killed")
		}
		return nil
	})
	if _, err := s.Client.Test(ctx, s.Release, dunnage.TestOptions{}); err == nil {
		t.Fatal("the killed run has succeeded")
	}
	s.OnRequest(nil)
	s.ExpireLease()

	first := s.Settings("first", "")
	s.Exists(first)
	if e := applyBundle(s, b); e.Outcome != plan.Unchanged {
		t.Error(e.Outcome, e.Err)
	}
	s.Delete(false).Is(plan.Done)
	s.Gone(first)
}

func createsSecondHook(r *http.Request) bool {
	return e2e.IsWrite(r) && strings.HasSuffix(r.URL.Path, "/configmaps/second")
}
