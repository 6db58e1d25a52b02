package dunnage_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/jsonpath"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
	"dunnage.dev/dunnage/source"
)

type (
	object  = *unstructured.Unstructured
	objects = []object
)

// scene is one release, in a namespace and an API group of its own.
type scene struct {
	*testing.T
	*fixture.Fixture
	config  *rest.Config
	kube    *sandboxtest.Client
	client  *dunnage.Client
	release plan.Release
	// options are those of the runs that follow.
	options dunnage.Options
	// interrupt does to the run under way what Ctrl-C does.
	interrupt func()

	mu       sync.Mutex
	requests []string
	// intercept, if set, sees each of the client's requests first, and may fail it.
	intercept func(*http.Request) error
}

func newScene(t *testing.T) *scene {
	t.Parallel()
	s := sceneIn(t, sandboxtest.Config(t), sandboxtest.Namespace(t))
	t.Cleanup(s.deleteCRDs)
	return s
}

// ownScene is for a test that breaks something for a whole cluster, or needs one that nothing else breaks.
func ownScene(t *testing.T) *scene {
	t.Parallel()
	return sceneIn(t, sandboxtest.Fresh(t), "own")
}

func sceneIn(t *testing.T, config *rest.Config, namespace string) *scene {
	s := &scene{T: t, Fixture: fixture.New(namespace+".example.com", namespace), config: config, kube: sandboxtest.NewClient(t, config),
		release: plan.Release{Namespace: namespace, Name: "app"}, options: dunnage.Options{Timeout: 90 * time.Second}}
	s.kube.Manager = "writer-" + namespace // A run takes all that one field manager has written for one operator's work.
	s.connect(config)
	return s
}

func (s *scene) connect(config *rest.Config) {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return spy{s, next} })
	var err error
	s.client, err = dunnage.New(config)
	s.check(err)
}

// sibling returns another release in the same namespace and group.
func (s *scene) sibling(name string) *scene {
	other := sceneIn(s.T, s.config, s.Namespace)
	other.Fixture, other.release.Name = s.Fixture, name
	return other
}

type spy struct {
	s    *scene
	next http.RoundTripper
}

func (t spy) RoundTrip(r *http.Request) (*http.Response, error) {
	t.s.mu.Lock()
	intercept := t.s.intercept
	t.s.mu.Unlock()
	if intercept != nil {
		if err := intercept(r); err != nil {
			return nil, err
		}
	}
	t.s.mu.Lock()
	line := "read " + r.URL.Path
	if isWrite(r) {
		line = r.Method + " " + r.URL.Path
	}
	t.s.requests = append(t.s.requests, line)
	t.s.mu.Unlock()
	return t.next.RoundTrip(r)
}

func isWrite(r *http.Request) bool {
	asksOnly := strings.Contains(r.URL.Path, "authorization.k8s.io/v1/self") || strings.Contains(r.URL.Path, "/services/https:")
	return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !asksOnly
}

func (s *scene) onRequest(intercept func(*http.Request) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = intercept
}

// drain returns the requests since it was last called.
func (s *scene) drain() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := s.requests
	s.requests = nil
	return requests
}

func (s *scene) writes() []string {
	return slices.DeleteFunc(s.drain(), func(line string) bool { return strings.HasPrefix(line, "read ") })
}

func (s *scene) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// yaml parses documents in which $NS and $GROUP stand for the scene's own.
func (s *scene) yaml(text string) objects {
	return fixture.Objects(strings.NewReplacer("$NS", s.Namespace, "$GROUP", s.Group).Replace(text))
}

// load takes objects, and lists of them, through the loader, as a user's would go.
func (s *scene) load(parts ...any) *bundle.Bundle {
	s.Helper()
	var all objects
	for _, part := range parts {
		switch part := part.(type) {
		case object:
			all = append(all, part)
		case objects:
			all = append(all, part...)
		case string:
			all = append(all, s.yaml(part)...)
		default:
			s.Fatalf("cannot load a %T", part)
		}
	}
	b, findings, err := source.Load(s.Context(), []string{"-"}, source.Options{Stdin: strings.NewReader(string(fixture.YAML(all...)))})
	if err != nil || findings.Refused() {
		s.Fatal(err, findings)
	}
	return b
}

// ending is how a run ended.
type ending struct {
	s *scene
	*plan.Result
	err    error
	writes []string
}

func (s *scene) run(do func(context.Context) (*plan.Result, error)) ending {
	s.drain()
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	s.interrupt = cancel
	result, err := do(ctx)
	return ending{s, result, err, s.writes()}
}

func (s *scene) try(parts ...any) ending {
	s.Helper()
	b := s.load(parts...)
	return s.run(func(ctx context.Context) (*plan.Result, error) { return s.client.Apply(ctx, s.release, b, s.options) })
}

func (s *scene) apply(parts ...any) ending {
	s.Helper()
	return s.try(parts...).is(plan.Done)
}

// steady checks that applying changes nothing and writes nothing.
func (s *scene) steady(parts ...any) {
	s.Helper()
	s.try(parts...).is(plan.Unchanged)
}

func (s *scene) plan(parts ...any) ending {
	s.Helper()
	b := s.load(parts...)
	e := s.run(func(ctx context.Context) (*plan.Result, error) {
		p, err := s.client.Plan(ctx, s.release, b, s.options)
		return &plan.Result{Plan: p}, err
	})
	if s.check(e.err); len(e.writes) > 0 {
		s.Fatalf("a plan wrote: %v", e.writes)
	}
	return e
}

func (s *scene) rollback(revision int) ending {
	return s.run(func(ctx context.Context) (*plan.Result, error) {
		return s.client.Rollback(ctx, s.release, revision, s.options)
	})
}

func (s *scene) delete(crds bool) ending {
	return s.run(func(ctx context.Context) (*plan.Result, error) {
		return s.client.Delete(ctx, s.release, dunnage.DeleteOptions{Options: s.options, CRDs: crds})
	})
}

func (s *scene) allow(code plan.Code, name string) {
	s.options.Allow = append(s.options.Allow, plan.Permit{Code: code, Object: name})
}

func (e ending) findings() plan.Findings {
	if e.Plan == nil {
		return e.Findings
	}
	return slices.Concat(e.Plan.Findings, e.Findings)
}

func (e ending) String() string {
	text := fmt.Sprintf("outcome %q, error %v", e.Outcome, e.err)
	for _, f := range e.findings() {
		text += fmt.Sprintf("\n%+v", f)
	}
	if e.Plan != nil {
		for _, step := range e.Plan.Steps {
			text += fmt.Sprintf("\nstep %s: %q %+v", step.ID, step.Notes, step.Changes)
		}
	}
	return text + fmt.Sprintf("\nwrites: %q", e.writes)
}

// is checks the outcome, and that it agrees with the error and with what was written.
func (e ending) is(want plan.Outcome) ending {
	e.s.Helper()
	if e.Outcome != want || (e.err == nil) != (want == plan.Done || want == plan.Unchanged || want == plan.Planned) {
		e.s.Fatalf("want outcome %q, got %s", want, e)
	}
	if (want == plan.Unchanged || want == plan.Planned || want == plan.Refused && e.Plan != nil && e.Plan.Findings.Refused()) && len(e.writes) > 0 {
		e.s.Fatalf("outcome %q, but it wrote: %v", want, e.writes)
	}
	return e
}

// finds checks that a finding has this severity and code, and mentions all the texts.
func (e ending) finds(severity plan.Severity, code plan.Code, texts ...string) ending {
	e.s.Helper()
	for _, f := range e.findings() {
		whole := fmt.Sprintf("%+v", f)
		if f.Severity == severity && f.Code == code && !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(whole, text) }) {
			return e
		}
	}
	e.s.Fatalf("want %s[%s] with %q, got %s", severity, code, texts, e)
	return e
}

func (e ending) step(action plan.Action, kind string) plan.Step {
	e.s.Helper()
	i := slices.IndexFunc(e.Plan.Steps, func(step plan.Step) bool { return step.Action == action && step.Ref.Kind == kind })
	if i < 0 {
		e.s.Fatalf("no step to %s a %s in %+v", action, kind, e.Plan.Steps)
	}
	return e.Plan.Steps[i]
}

// inOrder checks that there is a write that matches each pattern, and that the
// last for one comes before the first for the next. A pattern is a method and a part of a path.
func (e ending) inOrder(patterns ...string) ending {
	e.s.Helper()
	last := -1
	for _, pattern := range patterns {
		method, part, _ := strings.Cut(pattern, " ")
		var matches []int
		for i, line := range e.writes {
			if strings.HasPrefix(line, method) && strings.Contains(line, part) {
				matches = append(matches, i)
			}
		}
		if len(matches) == 0 || matches[0] < last {
			e.s.Fatalf("want %q in this order, and %q is not:\n%s", patterns, pattern, strings.Join(e.writes, "\n"))
		}
		last = matches[len(matches)-1]
	}
	return e
}

func (s *scene) live(o object) object {
	s.Helper()
	var live object
	sandboxtest.Eventually(s.T, func() (err error) {
		if live, err = s.kube.Get(o); apierrors.IsNotFound(err) {
			live, err = nil, nil
		}
		return err
	})
	if live == nil {
		s.Fatalf("%s %s does not exist", o.GetKind(), o.GetName())
	}
	return live
}

func (s *scene) uid(o object) types.UID {
	s.Helper()
	return s.live(o).GetUID()
}

// has checks what a JSONPath template gives for an object now, without waiting.
func (s *scene) has(o object, template, want string) {
	s.Helper()
	path := jsonpath.New("").AllowMissingKeys(true)
	s.check(path.Parse(template))
	var got strings.Builder
	if s.check(path.Execute(&got, s.live(o).Object)); got.String() != want {
		s.Fatalf("%s %s: %s is %q, want %q", o.GetKind(), o.GetName(), template, &got, want)
	}
}

func (s *scene) exists(all ...object) {
	s.Helper()
	for _, o := range all {
		s.has(o, "{.metadata.deletionTimestamp}", "")
	}
}

func (s *scene) gone(all ...object) {
	s.Helper()
	for _, o := range all {
		if _, err := s.kube.Get(o); !apierrors.IsNotFound(err) && !meta.IsNoMatchError(err) {
			s.Fatalf("%s %s has not gone: %v", o.GetKind(), o.GetName(), err)
		}
	}
}

func (s *scene) states() (states []plan.RevisionState) {
	s.Helper()
	history, err := s.client.History(s.Context(), s.release)
	s.check(err)
	for _, revision := range history {
		states = append(states, revision.State)
	}
	return states
}

func (s *scene) wantStates(want ...plan.RevisionState) {
	s.Helper()
	if got := s.states(); !slices.Equal(got, want) {
		s.Fatalf("the history is %v, want %v", got, want)
	}
}

// with returns a copy of an object with one field set. The path has slashes, and nil removes the field.
func with(o object, path string, value any) object {
	o = o.DeepCopy()
	if value == nil {
		unstructured.RemoveNestedField(o.Object, strings.Split(path, "/")...)
		return o
	}
	data, _ := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "Value", "value": value})
	plain := &unstructured.Unstructured{}
	if err := plain.UnmarshalJSON(data); err != nil {
		panic(err)
	}
	if err := unstructured.SetNestedField(o.Object, plain.Object["value"], strings.Split(path, "/")...); err != nil {
		panic(err)
	}
	return o
}

func annotated(o object, pairs ...string) object {
	o = o.DeepCopy()
	for pair := range slices.Chunk(pairs, 2) {
		if err := unstructured.SetNestedField(o.Object, pair[1], "metadata", "annotations", pair[0]); err != nil {
			panic(err)
		}
	}
	return o
}
