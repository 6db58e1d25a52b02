package soak

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/klog/v2"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func TestMain(m *testing.M) {
	sandboxtest.Children()
	klog.SetSlogLogger(slog.New(slog.DiscardHandler)) // client-go logs each response that is cut off.
	os.Exit(sandboxtest.Wrap(m).Run())
}

const (
	allVariable   = "DUNNAGE_SOAK"
	seedVariable  = "DUNNAGE_SOAK_SEED"
	widthVariable = "DUNNAGE_SOAK_WIDTH"
)

func whole() bool { return os.Getenv(allVariable) == "all" }

// sideBySide lets the tests of a sample share their waits. Those of the whole soak each fill the machine.
func sideBySide(t *testing.T) {
	if !whole() {
		t.Parallel()
	}
}

func setting(t *testing.T, name string, otherwise uint64) uint64 {
	if os.Getenv(name) == "" {
		return otherwise
	}
	value, err := strconv.ParseUint(os.Getenv(name), 10, 31)
	if err != nil || value == 0 {
		t.Fatalf("%s must be a positive number", name)
	}
	return value
}

func seed(t *testing.T) uint64 { return setting(t, seedVariable, 1) }

// crowd runs cases side by side. They mostly wait, so there are more of them at once than -parallel would allow.
type crowd struct {
	sync.WaitGroup
	slots chan struct{}
}

func newCrowd(t *testing.T) *crowd {
	return &crowd{slots: make(chan struct{}, setting(t, widthVariable, 12))}
}

func (c *crowd) run(t *testing.T, name string, test func(*testing.T)) {
	c.Go(func() {
		c.slots <- struct{}{}
		defer func() { <-c.slots }()
		t.Run(name, func(t *testing.T) {
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("to run this case alone:\n%s=all %s=%d go test ./internal/test/soak -v -run '^%s$'", allVariable, seedVariable, seed(t), strings.ReplaceAll(t.Name(), "/", "$/^"))
				}
			})
			test(t)
		})
	})
}

type object = *unstructured.Unstructured

// scene is one release. Its name is also that of its namespace, and is part of
// its API group, so the key of each object that it leads to holds that name.
type scene struct {
	*testing.T
	*fixture.Fixture
	sandbox  *sandbox.Sandbox
	upstream atomic.Pointer[upstream]
	// direct and kube bypass the proxy.
	direct       *kube.Cluster
	kube         *sandboxtest.Client
	release      plan.Release
	certificates []string
	// born says for each UID whose it is, and after which stage it was first seen.
	born map[types.UID]string
	// backups are those that earlier stages have made.
	backups map[string]bool
}

func newScene(t *testing.T, box *sandbox.Sandbox) *scene {
	name := "soak" + rand.String(8)
	s := &scene{T: t, Fixture: fixture.New(name+".example.com", name), sandbox: box, kube: sandboxtest.NewClient(t, box.Config()),
		release: plan.Release{Namespace: name, Name: name}, born: map[types.UID]string{}, backups: map[string]bool{}}
	s.certificates = certificatesOf(s.Fixture)
	s.upstream.Store(s.upstreamOf(box.Config()))
	var err error
	s.direct, err = kube.New(box.Config())
	s.check(err)
	// All scenes share it, so making it would be a write of the first alone.
	s.check(s.direct.EnsureNamespace(t.Context(), backup.FallbackNamespace))
	t.Cleanup(func() {
		// A case that ends early must not leave its operator running, nor a CRD that needs it.
		ctx := context.Background()
		_, _ = s.direct.CRDs.Patch(ctx, s.WidgetCRDName(), types.MergePatchType, []byte(`{"spec":{"conversion":null}}`), metav1.PatchOptions{})
		_ = s.direct.CRDs.Delete(ctx, "things."+s.Group, metav1.DeleteOptions{}) // Each kind slows the later cases down.
		_ = s.kube.Core.AppsV1().Deployments(name).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
	})
	return s
}

func (s *scene) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// anonymous takes out of a text what differs from scene to scene.
func (s *scene) anonymous(text string) string {
	return strings.NewReplacer(s.Namespace, "$", meta.ClaimKey(s.release), "claims.dunnage.dev/$").Replace(text)
}

// yaml parses documents in which $ stands for the scene's name.
func (s *scene) yaml(format string, args ...any) []object {
	return fixture.Objects(strings.ReplaceAll(fmt.Sprintf(format, args...), "$", s.Namespace))
}

// applyAs applies objects as another user would.
func (s *scene) applyAs(manager, resource string, objects ...object) {
	s.Helper()
	for _, o := range objects {
		sandboxtest.Eventually(s.T, func() error {
			_, err := s.direct.Apply(s.Context(), o.GroupVersionKind().GroupVersion().WithResource(resource), o, kube.Write{Manager: manager})
			return err
		})
	}
}

func bundleOf(parts ...[]object) *bundle.Bundle {
	b := &bundle.Bundle{}
	for _, o := range slices.Concat(parts...) {
		b.Objects = append(b.Objects, bundle.Object{Unstructured: o})
	}
	return b
}

// run is one command of a user.
type run struct {
	*scene
	ctx     context.Context
	client  *dunnage.Client
	options dunnage.Options
}

func (r run) apply(parts ...[]object) (*plan.Result, error) {
	return r.client.Apply(r.ctx, r.release, bundleOf(parts...), r.options)
}

// ending is how a run ended.
type ending struct {
	*plan.Result
	err    error
	writes []string
}

func (e ending) String() string {
	text := fmt.Sprintf("outcome %q, error %v", e.Outcome, e.err)
	findings := e.Findings
	if e.Plan != nil {
		findings = slices.Concat(e.Plan.Findings, findings)
	}
	for _, f := range findings {
		text += fmt.Sprintf("\n%s[%s] %s: %s %q", f.Severity, f.Code, f.Ref, f.Summary, f.Details)
	}
	return text + "\nits writes: " + strings.Join(slices.DeleteFunc(slices.Clone(e.writes), isRenewal), "; ") + "\n"
}

func isRenewal(point string) bool { return strings.HasPrefix(point, renewal) }

// attempt makes one run of a stage, as a new process would, through a fault.
func (s *scene) attempt(st stage, f fault) ending {
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	p := newProxy(s, f, cancel)
	client, err := dunnage.New(p.config())
	s.check(err)
	result, err := st.run(run{s, ctx, client, dunnage.Options{Timeout: 3 * time.Minute}})
	return ending{result, err, p.close()}
}

// starved reports whether a run lost its Lease, as any may on a machine that is busy enough.
func (e ending) starved() bool { return errors.Is(e.err, lock.ErrLost) }

// finish makes the run that follows a disturbed one.
func (s *scene) finish(st stage, before ending) ending {
	s.Helper()
	e := s.attempt(st, noFault)
	if e.starved() {
		e = s.attempt(st, noFault)
	}
	nothingLeft := !st.fails && (e.Outcome == plan.Unchanged || errors.Is(e.err, dunnage.ErrNotFound))
	if !st.endedWell(e) && !nothingLeft {
		s.Fatalf("%s: the disturbed run gave %s\nand the next one %s", st.name, before, e)
	}
	return e
}
