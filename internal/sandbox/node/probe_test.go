package node

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func TestAnHTTPProbeLooksLikeAKubelets(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fromKubelet := strings.HasPrefix(r.UserAgent(), "kube-probe/") && r.Header.Get("Accept") == "*/*"
		if !fromKubelet || r.URL.RequestURI() != "/ready?full=1" {
			w.WriteHeader(http.StatusBadRequest)
		}
	}))
	defer server.Close()
	dial := func(ctx context.Context, _ int32) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, "tcp", server.Listener.Addr().String())
	}
	c := &container{pod: &pod{ip: netip.MustParseAddr("127.0.0.1")}}
	get := &corev1.HTTPGetAction{Scheme: corev1.URISchemeHTTP, Path: "ready?full=1", Port: intstr.FromInt32(8081)}

	if err := c.probe(t.Context(), &execution{dial: dial}, &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: get}}); err != nil {
		t.Error(err)
	}
}
