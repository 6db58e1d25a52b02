package cluster_test

import (
	"errors"
	"fmt"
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

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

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
	s := e2e.NewScene(t)
	conflict := apierrors.NewConflict(corev1.Resource("resourcequotas"), "counts", errors.New("the object has been modified"))
	loses := everyOther()
	s.FailWith(conflict, func(r *http.Request) bool {
		return e2e.IsWrite(r) && r.Method != http.MethodDelete && !strings.Contains(r.URL.Path, "resourcequotas") && loses(r)
	})
	s.Apply(s.Settings("a", "1"))
	s.Apply(s.Settings("a", "2"))
	s.Has(s.Settings("a", ""), "{.data.key}", "2")

	// A conflict about the quota that is being written is a real one.
	quota := s.One(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: counts, namespace: $NS}, spec: {hard: {pods: "9"}}}`)
	var theirs sync.Once
	s.OnRequest(func(r *http.Request) error {
		if e2e.IsWrite(r) && strings.Contains(r.URL.Path, "resourcequotas") {
			theirs.Do(func() { s.Kube.Apply(quota) })
		}
		return nil
	})
	s.Try(s.Settings("a", "2"), quota).Finds(plan.Error, code.NotOurs, "someone else")
}

func TestAQuotaThatHasYetToCountAKindIsWaitedFor(t *testing.T) {
	s := e2e.NewScene(t)
	quotas := s.Kube.Core.CoreV1().ResourceQuotas(s.Namespace)
	name := corev1.ResourceName("count/things." + s.Group)
	hard := corev1.ResourceList{name: resource.MustParse("5")}
	quota, err := quotas.Create(t.Context(), &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "things"}, Spec: corev1.ResourceQuotaSpec{Hard: hard}}, metav1.CreateOptions{})
	s.Check(err)
	quota.Status.Hard = hard
	quota, err = quotas.UpdateStatus(t.Context(), quota, metav1.UpdateOptions{})
	s.Check(err)

	counted := false
	s.Options.OnEvent = func(e plan.Event) {
		if !counted && strings.Contains(e.Message, "status unknown for quota") {
			counted, quota.Status.Used = true, corev1.ResourceList{name: resource.MustParse("0")}
			if _, err := quotas.UpdateStatus(t.Context(), quota, metav1.UpdateOptions{}); err != nil {
				t.Error(err)
			}
		}
	}
	if s.Apply(s.Things(e2e.Sized), s.Thing("a", "size: 1")); !counted {
		t.Fatal("the quota held nothing up")
	}
}

func TestANetworkThatDropsOutIsRiddenOut(t *testing.T) {
	sandboxtest.Since(t, "1.30") // Before, discovery takes several requests in a row, of which this always fails one.
	t.Parallel()
	for _, fault := range []error{syscall.EPIPE, syscall.EHOSTUNREACH, syscall.ENETUNREACH, syscall.ECONNABORTED, &net.DNSError{Err: "server misbehaving", IsTemporary: true}} {
		t.Run(fault.Error(), func(t *testing.T) {
			s, fails := e2e.NewScene(t), everyOther()
			s.OnRequest(func(r *http.Request) error {
				if fails(r) {
					return &net.OpError{Op: "dial", Err: os.NewSyscallError("connect", fault)}
				}
				return nil
			})
			s.Apply(s.Settings("a", "1"))
		})
	}
}

func TestAnObjectThatIsTooLargeForEtcdIsNotSentAgain(t *testing.T) {
	t.Parallel()
	// The first is refused by etcd, and the second by its client.
	for _, size := range []int{1700 << 10, 2500 << 10} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			s := e2e.NewScene(t)
			s.Apply(s.Things(e2e.Coloured))
			e := s.Try(s.Things(e2e.Coloured), e2e.With(s.Thing("big", ""), "spec/colour", strings.Repeat("x", size))).Is(plan.Refused).Finds(plan.Error, code.StepFailed, "large")
			if sent := slices.DeleteFunc(e.Writes, func(line string) bool { return !strings.HasSuffix(line, "/things/big") }); len(sent) != 1 {
				t.Fatalf("it was sent %d times", len(sent))
			}
		})
	}
}

func TestOwnersInAVersionThatIsGoneAreNamedWithTheWayOut(t *testing.T) {
	s := e2e.NewScene(t)
	s.Kube.Apply(s.Things(e2e.Coloured, "v1alpha1", "v1"), s.ThingAt("v1alpha1", "a", "colour: red"), s.Things(e2e.Coloured))
	sandboxtest.Eventually(t, func() error {
		// A real write that came too early would take the old owner away.
		err := s.Kube.Core.CoreV1().RESTClient().Patch(types.ApplyPatchType).AbsPath("apis", s.Group, "v1/namespaces", s.Namespace, "things/a").
			Param("fieldManager", "probe").Param("dryRun", "All").Body(fixture.YAML(s.Thing("a", "size: 1"))).Do(t.Context()).Error()
		if err == nil || !strings.Contains(err.Error(), "invalid group/version") {
			return fmt.Errorf("the old version has not gone: %w", err)
		}
		return nil
	})
	s.Options.Adopt = true
	s.Try(s.Thing("a", "size: 2")).Is(plan.Refused).Finds(plan.Error, code.Unreadable, `"managedFields":[{}]`)
	s.Check(s.Kube.Core.CoreV1().RESTClient().Patch(types.MergePatchType).AbsPath("apis", s.Group, "v1/namespaces", s.Namespace, "things/a").
		Body([]byte(`{"metadata":{"managedFields":[{}]}}`)).Do(t.Context()).Error())
	s.Apply(s.Thing("a", "size: 2"))
	s.Has(s.Thing("a", ""), "{.spec.size} {.spec.colour}", "2 red")
}

func TestAServerThatIsTooOldIsNamed(t *testing.T) {
	t.Parallel()
	for version, want := range map[string]plan.Severity{"v1.24.17-eks-1": plan.Error, "v1.25.0": plan.Warning, "v1.28.9+k3s1": plan.Warning, "v1.29.0-gke.1": "", "v0.0.0-master": ""} {
		t.Run(version, func(t *testing.T) {
			s := e2e.NewScene(t)
			s.Answer(func(r *http.Request) (int, any) {
				if r.URL.Path == "/version" {
					return http.StatusOK, map[string]string{"gitVersion": version}
				}
				if r.URL.Path == "/api" || r.URL.Path == "/apis" {
					r.Header.Set("Accept", "application/json") // It has no aggregated discovery.
				}
				return 0, nil
			})
			switch e := s.Try(s.Settings("a", "1")); want {
			case plan.Error:
				e.Is(plan.Refused).Finds(want, code.KubeVersion, version, "1.29")
			case plan.Warning:
				e.Is(plan.Done).Finds(want, code.KubeVersion, version, "1.29")
			default:
				if len(e.Is(plan.Done).AllFindings()) > 0 {
					t.Fatal(e)
				}
			}
		})
	}
}

func TestAClashOfCRDNamesIsFoundBeforeAnyWrite(t *testing.T) {
	s := e2e.NewScene(t)
	short := func(crd e2e.Object, names ...string) e2e.Object { return e2e.With(crd, "spec/names/shortNames", names) }
	things := s.Things(e2e.Sized)
	others := e2e.With(e2e.With(things, "metadata/name", "others."+s.Group), "spec/names", map[string]string{"kind": "Other", "plural": "others"})
	s.Try(short(things, "x"), short(others, "x")).Is(plan.Refused).Finds(plan.Error, code.DuplicateConflict, "has the name x", "stdin:")

	s.Apply(short(things, "x"))
	second := s.Sibling("second")
	sandboxtest.Eventually(t, func() error {
		if e := second.Plan(short(others, "x")); !e.Plan.Findings.Refused() {
			return fmt.Errorf("the plan passes: %s", e)
		}
		return nil
	})
	for _, name := range []string{"x", "thing", "things"} {
		second.Try(short(others, name)).Is(plan.Refused).Finds(plan.Error, code.DuplicateConflict, "has the name "+name, "things."+s.Group+" in the cluster")
	}
	s.Try(short(things, "x"), short(others, "x")).Is(plan.Refused).Finds(plan.Error, code.DuplicateConflict, "has the name x")
	if e := s.Plan(short(things, "y"), short(others, "x")); e.Plan.Findings.Refused() {
		t.Fatalf("a name that the run frees is refused: %s", e)
	}
}
