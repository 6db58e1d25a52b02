package lifecycle_test

import (
	"bufio"
	"bytes"
	"net/http"
	"net/http/httputil"
	"slices"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

func TestAReleaseIsPlannedAsAnEarlierPlanWillLeaveTheCluster(t *testing.T) {
	s := e2e.NewScene(t)
	c, team := s.AsAdministrator(), s.Namespace+"-team"
	planAfter := func(expected model.Expected, release plan.Release, parts ...any) (*plan.Plan, model.Expected) {
		t.Helper()
		goal := engine.Goal{Operation: plan.OpUpgrade, Bundle: s.Load(parts...), Expected: expected}
		p, next, err := engine.Open(c, release).PlanAhead(t.Context(), goal)
		s.Check(err)
		return p, next
	}
	errorsOf := func(p *plan.Plan) (codes []plan.Code) {
		for _, f := range p.Findings {
			if f.Severity == plan.Error {
				codes = append(codes, f.Code)
			}
		}
		return codes
	}
	_, expected := planAfter(model.Expected{}, s.Release, s.Things(e2e.Sized), s.NamespaceNamed(team))
	app := plan.Release{Namespace: team, Name: "app"}
	thing := func(spec string) e2e.Object { return e2e.With(s.Thing("a", spec), "metadata/namespace", team) }

	alone, _ := planAfter(model.Expected{}, app, thing("size: 1"))
	if got := errorsOf(alone); !slices.Equal(got, []plan.Code{code.UnknownKind}) {
		t.Errorf("with no earlier plan, got the errors %v", got)
	}
	valid, _ := planAfter(expected, app, thing("size: 1"))
	if len(errorsOf(valid)) > 0 || valid.Steps[0].Action != plan.Create || valid.Steps[0].Ref.Kind != "Thing" {
		t.Errorf("want a plan that creates the Thing and no namespace, got %+v", valid)
	}
	invalid, _ := planAfter(expected, app, thing("size: large"))
	if got := errorsOf(invalid); !slices.Equal(got, []plan.Code{code.InvalidObject}) {
		t.Errorf("want the Thing checked against the CRD that does not exist yet, got the errors %v", got)
	}
	sharing, _ := planAfter(expected, app, s.Things(e2e.Sized))
	if len(errorsOf(sharing)) > 0 || sharing.Steps[0].Action != plan.Claim {
		t.Errorf("want a plan that only claims the CRD which the earlier one creates, got %+v", sharing)
	}
	s.Gone(s.Things(e2e.Sized), s.NamespaceNamed(team))
}

// laggingDiscovery answers the next requests for discovery with the first answer that it has seen.
type laggingDiscovery struct {
	next  http.RoundTripper
	first []byte
	stale atomic.Int32
}

func (l *laggingDiscovery) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := l.next.RoundTrip(request)
	// A server before 1.30 refuses the request for aggregated discovery, and the client asks again.
	if err != nil || request.URL.Path != "/apis" || response.StatusCode != http.StatusOK {
		return response, err
	}
	if l.stale.Load() > 0 {
		l.stale.Add(-1)
		defer response.Body.Close()
		return http.ReadResponse(bufio.NewReader(bytes.NewReader(l.first)), request)
	}
	if l.first == nil {
		l.first, err = httputil.DumpResponse(response, true)
	}
	return response, err
}

func TestThePlanOfARemovalWaitsForDiscovery(t *testing.T) {
	s := e2e.NewScene(t)
	lagging, config := &laggingDiscovery{}, rest.CopyConfig(s.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { lagging.next = next; return lagging })
	c, err := kube.New(config)
	s.Check(err)
	_, err = c.Catalog(t.Context())
	s.Check(err)
	s.Apply(s.Things(e2e.Sized), s.Thing("a", "size: 1"))

	lagging.stale.Store(2)
	p, err := engine.Open(c, s.Release).Removal(t.Context(), false)
	s.Check(err)
	deletesThing := slices.ContainsFunc(p.Steps, func(step plan.Step) bool { return step.Action == plan.Delete && step.Ref.Kind == "Thing" })
	if !deletesThing || lagging.stale.Load() > 0 {
		t.Errorf("with %d stale answers left, got the plan %+v", lagging.stale.Load(), p)
	}
}
