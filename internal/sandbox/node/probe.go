package node

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	// eagerPeriod replaces the probe's delay and period while the container is not ready.
	eagerPeriod = 100 * time.Millisecond
	// shortestTimeout allows for a machine that also runs the control plane.
	shortestTimeout = 5 * time.Second
)

// probe sets the container's readiness until the context ends.
func (c *container) probe(ctx context.Context) {
	probe, port := c.spec.ReadinessProbe, probePort(c.spec)
	if probe == nil || probe.Exec != nil { // An exec probe's command is in the image, which is not here.
		c.setReady(true)
		return
	}
	for ready, failures := false, int32(0); ; {
		address, routed := c.address(port)
		passed := routed && check(ctx, probe, address)
		failures++
		if passed {
			failures = 0
		}
		tolerated := ready && failures < probe.FailureThreshold
		next := passed || tolerated
		if next != ready && ctx.Err() == nil {
			ready = next
			c.setReady(ready)
		}
		period := eagerPeriod
		if ready {
			period = time.Duration(probe.PeriodSeconds) * time.Second
		}
		if !sleep(ctx, period) {
			return
		}
	}
}

// check asks only the program, whatever host the probe or a redirect names.
func check(ctx context.Context, probe *corev1.Probe, address string) bool {
	ctx, cancel := context.WithTimeout(ctx, max(shortestTimeout, time.Duration(probe.TimeoutSeconds)*time.Second))
	defer cancel()
	get := probe.HTTPGet
	if get == nil {
		conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", address)
		return err == nil && conn.Close() == nil
	}
	url := strings.ToLower(string(get.Scheme)) + "://" + address + "/" + strings.TrimPrefix(get.Path, "/")
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	for _, header := range get.HTTPHeaders {
		request.Header.Add(header.Name, header.Value)
	}
	// A kubelet does not check the certificate either.
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.StatusCode >= http.StatusOK && response.StatusCode < http.StatusBadRequest
}

// probePort returns the port of the readiness probe, or 0.
func probePort(spec corev1.Container) int32 {
	var port intstr.IntOrString
	switch probe := spec.ReadinessProbe; {
	case probe == nil:
	case probe.HTTPGet != nil:
		port = probe.HTTPGet.Port
	case probe.TCPSocket != nil:
		port = probe.TCPSocket.Port
	case probe.GRPC != nil:
		return probe.GRPC.Port
	}
	for _, declared := range spec.Ports {
		if port.Type == intstr.String && declared.Name == port.StrVal {
			return declared.ContainerPort
		}
	}
	return port.IntVal
}
