//go:build !nosandbox && unix

package sandbox_test

import (
	"fmt"
	"net"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// bystander listens on loopback, and fails the test if anything connects. It returns its port.
func bystander(t testing.TB) int {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if conn, err := listener.Accept(); err == nil {
			t.Error("the sandbox dialled an address that an object named")
			_ = conn.Close()
		}
	}()
	t.Cleanup(func() {
		_ = listener.Close()
		<-done
	})
	return listener.Addr().(*net.TCPAddr).Port
}

// This test is not parallel: some of its cases hold up every namespace's deletion.
func TestNamedAddressIsNotDialled(t *testing.T) {
	const (
		refusal  = "the sandbox does not dial"
		external = `{apiVersion: v1, kind: Service, metadata: {namespace: $NS, name: out}, spec: {type: ExternalName, externalName: localhost, ports: [{port: %d}]}}`
	)
	byURL := func(port int) string { return fmt.Sprintf(`{url: "https://127.0.0.1:%d/"}`, port) }
	byName := func(s *scene, port int) string {
		s.add(external, port)
		return fmt.Sprintf(`{service: {namespace: $NS, name: out, port: %d}}`, port)
	}
	convert := func(s *scene, clientConfig string) {
		crd := s.crd(`{strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: ` + clientConfig + `}}`)
		s.awaitText(refusal, func() string { return fmt.Sprint(s.TryApply(s.thing("v2"))) })
		s.Delete(crd)
	}
	for name, try := range map[string]func(s *scene, port int){
		"webhook URL": func(s *scene, port int) {
			s.webhook("Validating", byURL(port))
			s.awaitSecret(refusal)
			s.awaitText("ValidatingWebhookConfiguration $NS: webhook hook.example.com is given by URL", s.warnings)
		},
		"webhook ExternalName": func(s *scene, port int) {
			s.webhook("Mutating", byName(s, port))
			s.awaitSecret(refusal)
		},
		"conversion URL": func(s *scene, port int) {
			convert(s, byURL(port))
		},
		"conversion ExternalName": func(s *scene, port int) {
			convert(s, byName(s, port))
		},
		"APIService ExternalName": func(s *scene, port int) {
			s.add(external, port)
			api := s.apiService("out", port)
			s.awaitText(refusal, func() string {
				live, err := s.Get(api)
				return fmt.Sprint(live.Object["status"], err)
			})
			s.Delete(api)
		},
		// The API server takes no loopback address in an EndpointSlice. It takes
		// one in a Node, which leads to the same dialer.
		"address of no Pod": func(s *scene, port int) {
			node := &corev1.Node{Status: corev1.NodeStatus{
				Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}},
				DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(port)}},
			}}
			node.Name = s.namespace
			if _, err := s.Core.CoreV1().Nodes().Create(s.t.Context(), node, metav1.CreateOptions{}); err != nil {
				s.t.Fatal(err)
			}
			s.pod("a", `nodeName: $NS, containers: [{name: main, image: a}]`)
			s.awaitLog("a", corev1.PodLogOptions{}, "no Pod of the sandbox has the address 127.0.0.1")
			s.Delete(s.object(`{apiVersion: v1, kind: Node, metadata: {name: $NS}}`))
		},
	} {
		t.Run(name, func(t *testing.T) { try(newScene(t), bystander(t)) })
	}
}

func TestEndpointSliceReachesOnlyALivePod(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	pod := s.Await(s.pod("a", `containers: [{name: main, image: a}]`), "{.status.phase}", "Running")
	ip, _, _ := unstructured.NestedString(pod.Object, "status", "podIP")
	s.add(`{apiVersion: v1, kind: Service, metadata: {namespace: $NS, name: manual}, spec: {ports: [{port: 443}]}}`)
	s.webhook("Validating", `{service: {namespace: $NS, name: manual}}`)
	s.awaitSecret("no endpoints available")
	s.add(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {namespace: $NS, name: manual, labels: {kubernetes.io/service-name: manual}},
		addressType: IPv4, ports: [{port: 443}], endpoints: [{addresses: [%s]}]}`, ip)
	s.awaitSecret("<nil>")
	s.Delete(pod)
	s.awaitSecret("no Pod of the sandbox has the address " + ip)
}
