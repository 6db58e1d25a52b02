package node

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	httpprobe "k8s.io/kubernetes/pkg/probe/http"
	"k8s.io/utils/ptr"
)

// shortestTimeout allows for a machine that also runs the control plane.
const shortestTimeout = 5 * time.Second

// probe makes one probe. It asks only the program, whatever host the probe or a redirect names.
func (c *container) probe(ctx context.Context, e *execution, probe *corev1.Probe) error {
	ctx, cancel := context.WithTimeout(ctx, max(shortestTimeout, seconds(probe.TimeoutSeconds)))
	defer cancel()
	switch {
	case probe.Exec != nil:
		return e.exec(ctx, expand(probe.Exec.Command, literalVariables(c.spec)))
	case probe.GRPC != nil:
		return checkGRPC(ctx, probe.GRPC, e.dial)
	case probe.HTTPGet != nil:
		status, err := c.httpGet(ctx, probe.HTTPGet, "probe", e.dial)
		healthy := status >= http.StatusOK && status < http.StatusBadRequest
		if err == nil && !healthy {
			return fmt.Errorf("HTTP probe failed with statuscode: %d", status)
		}
		return err
	}
	conn, err := e.dial(ctx, probePort(c.spec, probe))
	if err != nil {
		return err
	}
	return conn.Close()
}

// httpGet sends a kubelet's own request, since some servers tell a probe by its User-Agent, "kube-" and the purpose.
func (c *container) httpGet(ctx context.Context, get *corev1.HTTPGetAction, purpose string, dial dialFunc) (status int, err error) {
	request, err := httpprobe.NewRequestForHTTPGetAction(get, &c.spec, c.pod.ip.String(), purpose)
	if err != nil {
		return 0, err
	}
	port := resolvePort(c.spec, get.Port)
	transport := &http.Transport{
		DisableKeepAlives: true,
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true}, // A kubelet does not check the certificate either.
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx, port) },
	}
	response, err := transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return 0, err
	}
	_ = response.Body.Close()
	return response.StatusCode, nil
}

// literalVariables returns what $(NAME) stands for in an exec probe. As on a node, a variable with valueFrom is empty there.
func literalVariables(spec corev1.Container) map[string]string {
	variables := map[string]string{}
	for _, variable := range spec.Env {
		variables[variable.Name] = variable.Value
	}
	return variables
}

func checkGRPC(ctx context.Context, action *corev1.GRPCAction, dial dialFunc) error {
	conn, err := grpc.NewClient("passthrough:///pod", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return dial(ctx, action.Port) }))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	answer, err := health.NewHealthClient(conn).Check(ctx, &health.HealthCheckRequest{Service: ptr.Deref(action.Service, "")})
	if err == nil && answer.GetStatus() != health.HealthCheckResponse_SERVING {
		return fmt.Errorf("the gRPC service is %s", answer.GetStatus())
	}
	return err
}

// probePort returns the port of a probe, or 0.
func probePort(spec corev1.Container, probe *corev1.Probe) int32 {
	switch {
	case probe == nil:
	case probe.HTTPGet != nil:
		return resolvePort(spec, probe.HTTPGet.Port)
	case probe.TCPSocket != nil:
		return resolvePort(spec, probe.TCPSocket.Port)
	case probe.GRPC != nil:
		return probe.GRPC.Port
	}
	return 0
}

func resolvePort(spec corev1.Container, port intstr.IntOrString) int32 {
	for _, declared := range spec.Ports {
		if port.Type == intstr.String && declared.Name == port.StrVal {
			return declared.ContainerPort
		}
	}
	return int32(port.IntValue())
}
