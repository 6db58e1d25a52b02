package dunnage_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

// standBefore answers a request in the server's place, unless it returns a nil body.
type standBefore struct {
	answer func(*http.Request) (status int, body any)
	next   http.RoundTripper
}

func (t standBefore) RoundTrip(r *http.Request) (*http.Response, error) {
	status, body := t.answer(r)
	if body == nil {
		return t.next.RoundTrip(r)
	}
	data, err := json.Marshal(body)
	return &http.Response{StatusCode: status, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(string(data))), Request: r}, err
}

func (s *scene) answer(answer func(*http.Request) (int, any)) {
	config := rest.CopyConfig(s.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return standBefore{answer, next} })
	s.connect(config)
}

// failWith has the requests that when picks get an error, as the server would send it.
func (s *scene) failWith(err *apierrors.StatusError, when func(*http.Request) bool) {
	status := err.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	s.answer(func(r *http.Request) (int, any) {
		if when(r) {
			return int(status.Code), status
		}
		return 0, nil
	})
}

// everyOther returns a function that is true for the first of each two requests with one method and path.
func everyOther() func(*http.Request) bool {
	var failed sync.Map
	return func(r *http.Request) bool {
		_, again := failed.LoadAndDelete(r.Method + r.URL.Path)
		if !again {
			failed.Store(r.Method+r.URL.Path, true)
		}
		return !again
	}
}

func TestALostRaceForAQuotaIsTriedAgain(t *testing.T) {
	s := newScene(t)
	conflict := apierrors.NewConflict(corev1.Resource("resourcequotas"), "counts", errors.New("the object has been modified"))
	loses := everyOther()
	s.failWith(conflict, func(r *http.Request) bool {
		return isWrite(r) && r.Method != http.MethodDelete && !strings.Contains(r.URL.Path, "resourcequotas") && loses(r)
	})
	s.apply(s.settings("a", "1"))
	s.apply(s.settings("a", "2"))
	s.has(s.settings("a", ""), "{.data.key}", "2")

	// A conflict about the quota that is being written is a real one.
	quota := s.one(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: counts, namespace: $NS}, spec: {hard: {pods: "9"}}}`)
	var theirs sync.Once
	s.onRequest(func(r *http.Request) error {
		if isWrite(r) && strings.Contains(r.URL.Path, "resourcequotas") {
			theirs.Do(func() { s.kube.Apply(quota) })
		}
		return nil
	})
	s.try(s.settings("a", "2"), quota).finds(plan.Error, code.NotOurs, "someone else")
}

func TestAQuotaThatHasYetToCountAKindIsWaitedFor(t *testing.T) {
	s := newScene(t)
	quotas := s.kube.Core.CoreV1().ResourceQuotas(s.Namespace)
	name := corev1.ResourceName("count/things." + s.Group)
	hard := corev1.ResourceList{name: resource.MustParse("5")}
	quota, err := quotas.Create(t.Context(), &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "things"}, Spec: corev1.ResourceQuotaSpec{Hard: hard}}, metav1.CreateOptions{})
	s.check(err)
	quota.Status.Hard = hard
	quota, err = quotas.UpdateStatus(t.Context(), quota, metav1.UpdateOptions{})
	s.check(err)

	counted := false
	s.options.OnEvent = func(e plan.Event) {
		if !counted && strings.Contains(e.Message, "status unknown for quota") {
			counted, quota.Status.Used = true, corev1.ResourceList{name: resource.MustParse("0")}
			if _, err := quotas.UpdateStatus(t.Context(), quota, metav1.UpdateOptions{}); err != nil {
				t.Error(err)
			}
		}
	}
	if s.apply(s.things(sized), s.thing("a", "size: 1")); !counted {
		t.Fatal("the quota held nothing up")
	}
}

func TestANetworkThatDropsOutIsRiddenOut(t *testing.T) {
	sandboxtest.Since(t, "1.30") // Before, discovery takes several requests in a row, of which this always fails one.
	t.Parallel()
	for _, fault := range []error{syscall.EPIPE, syscall.EHOSTUNREACH, syscall.ENETUNREACH, syscall.ECONNABORTED, &net.DNSError{Err: "server misbehaving", IsTemporary: true}} {
		t.Run(fault.Error(), func(t *testing.T) {
			s, fails := newScene(t), everyOther()
			s.onRequest(func(r *http.Request) error {
				if fails(r) {
					return &net.OpError{Op: "dial", Err: os.NewSyscallError("connect", fault)}
				}
				return nil
			})
			s.apply(s.settings("a", "1"))
		})
	}
}

func TestAnObjectThatIsTooLargeForEtcdIsNotSentAgain(t *testing.T) {
	t.Parallel()
	// The first is refused by etcd, and the second by its client.
	for _, size := range []int{1700 << 10, 2500 << 10} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			s := newScene(t)
			s.apply(s.things(coloured))
			e := s.try(s.things(coloured), with(s.thing("big", ""), "spec/colour", strings.Repeat("x", size))).is(plan.Refused).finds(plan.Error, code.StepFailed, "large")
			if sent := slices.DeleteFunc(e.writes, func(line string) bool { return !strings.HasSuffix(line, "/things/big") }); len(sent) != 1 {
				t.Fatalf("it was sent %d times", len(sent))
			}
		})
	}
}

func TestOwnersInAVersionThatIsGoneAreNamedWithTheWayOut(t *testing.T) {
	s := newScene(t)
	s.kube.Apply(s.things(coloured, "v1alpha1", "v1"), s.thingAt("v1alpha1", "a", "colour: red"), s.things(coloured))
	sandboxtest.Eventually(t, func() error {
		// A real write that came too early would take the old owner away.
		err := s.kube.Core.CoreV1().RESTClient().Patch(types.ApplyPatchType).AbsPath("apis", s.Group, "v1/namespaces", s.Namespace, "things/a").
			Param("fieldManager", "probe").Param("dryRun", "All").Body(fixture.YAML(s.thing("a", "size: 1"))).Do(t.Context()).Error()
		if err == nil || !strings.Contains(err.Error(), "invalid group/version") {
			return fmt.Errorf("the old version has not gone: %w", err)
		}
		return nil
	})
	s.options.Adopt = true
	s.try(s.thing("a", "size: 2")).is(plan.Refused).finds(plan.Error, code.Unreadable, `"managedFields":[{}]`)
	s.check(s.kube.Core.CoreV1().RESTClient().Patch(types.MergePatchType).AbsPath("apis", s.Group, "v1/namespaces", s.Namespace, "things/a").
		Body([]byte(`{"metadata":{"managedFields":[{}]}}`)).Do(t.Context()).Error())
	s.apply(s.thing("a", "size: 2"))
	s.has(s.thing("a", ""), "{.spec.size} {.spec.colour}", "2 red")
}

func TestAServerThatIsTooOldIsNamed(t *testing.T) {
	t.Parallel()
	for version, want := range map[string]plan.Severity{"v1.24.17-eks-1": plan.Error, "v1.25.0": plan.Warning, "v1.28.9+k3s1": plan.Warning, "v1.29.0-gke.1": "", "v0.0.0-master": ""} {
		t.Run(version, func(t *testing.T) {
			s := newScene(t)
			s.answer(func(r *http.Request) (int, any) {
				if r.URL.Path == "/version" {
					return http.StatusOK, map[string]string{"gitVersion": version}
				}
				if r.URL.Path == "/api" || r.URL.Path == "/apis" {
					r.Header.Set("Accept", "application/json") // It has no aggregated discovery.
				}
				return 0, nil
			})
			switch e := s.try(s.settings("a", "1")); want {
			case plan.Error:
				e.is(plan.Refused).finds(want, code.KubeVersion, version, "1.29")
			case plan.Warning:
				e.is(plan.Done).finds(want, code.KubeVersion, version, "1.29")
			default:
				if len(e.is(plan.Done).findings()) > 0 {
					t.Fatal(e)
				}
			}
		})
	}
}

func TestAClashOfCRDNamesIsFoundBeforeAnyWrite(t *testing.T) {
	s := newScene(t)
	short := func(crd object, names ...string) object { return with(crd, "spec/names/shortNames", names) }
	things := s.things(sized)
	others := with(with(things, "metadata/name", "others."+s.Group), "spec/names", map[string]string{"kind": "Other", "plural": "others"})
	s.try(short(things, "x"), short(others, "x")).is(plan.Refused).finds(plan.Error, code.DuplicateConflict, "has the name x", "stdin:")

	s.apply(short(things, "x"))
	second := s.sibling("second")
	sandboxtest.Eventually(t, func() error {
		if e := second.plan(short(others, "x")); !e.Plan.Findings.Refused() {
			return fmt.Errorf("the plan passes: %s", e)
		}
		return nil
	})
	for _, name := range []string{"x", "thing", "things"} {
		second.try(short(others, name)).is(plan.Refused).finds(plan.Error, code.DuplicateConflict, "has the name "+name, "things."+s.Group+" in the cluster")
	}
	s.try(short(things, "x"), short(others, "x")).is(plan.Refused).finds(plan.Error, code.DuplicateConflict, "has the name x")
	if e := s.plan(short(things, "y"), short(others, "x")); e.Plan.Findings.Refused() {
		t.Fatalf("a name that the run frees is refused: %s", e)
	}
}
