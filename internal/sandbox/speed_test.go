//go:build !nosandbox && unix

package sandbox_test

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

// BenchmarkLifecycle times the sandbox's start, delays and stop, each as a client that polls sees it.
func BenchmarkLifecycle(b *testing.B) {
	spent := map[string]time.Duration{}
	measure := func(name string, step func()) {
		start := time.Now()
		step()
		spent[name] += time.Since(start)
	}
	for b.Loop() {
		var box *sandbox.Sandbox
		measure("start", func() { box = sandboxtest.Start(b, sandbox.Options{}) })
		s := sceneIn(b, box, "a")
		namespace := s.add(`{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}`)
		deploy := func(name string) {
			s.Await(s.workload("Deployment", name, "a", ""), "{.status.availableReplicas}", "1")
		}
		measure("ready", func() { deploy("a") })
		measure("foreground", func() {
			options := metav1.DeleteOptions{PropagationPolicy: ptr.To(metav1.DeletePropagationForeground)}
			if err := s.Core.AppsV1().Deployments(s.namespace).Delete(b.Context(), "a", options); err != nil {
				b.Fatal(err)
			}
			s.AwaitGone(sandboxtest.Ref("apps/v1", "Deployment", s.namespace, "a"))
		})
		for i := range 3 {
			deploy(fmt.Sprint("b", i))
		}
		s.crd("{strategy: None}")
		s.Apply(s.thing("v1"))
		owner := s.Await(s.thing("v1"), "{.spec.size}", "3")
		owned := s.owned(owner)
		measure("collect", func() {
			s.Delete(owner)
			s.AwaitGone(owned)
		})
		measure("namespace", func() { s.Delete(namespace) })
		measure("stop", box.Stop)
	}
	for name, total := range spent {
		b.ReportMetric(float64(total.Milliseconds())/float64(b.N), "ms/"+name)
	}
}
