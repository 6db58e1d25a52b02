package topology

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// NodePortsAfter returns the node port that each port of a Service has once body is applied to live, or 0 if it gets a new one or none.
// Where body gives none, the API server keeps the one that the port of that name has now.
func NodePortsAfter(live, body *unstructured.Unstructured) []int32 {
	before, after := decode[corev1.Service](live.Object).Spec, decode[corev1.Service](body.Object).Spec
	hasNodePorts := after.Type == corev1.ServiceTypeNodePort || after.Type == corev1.ServiceTypeLoadBalancer
	nodePorts := make([]int32, len(after.Ports))
	for i, port := range after.Ports {
		nodePorts[i] = port.NodePort
	}
	for i, port := range after.Ports {
		same := slices.IndexFunc(before.Ports, func(old corev1.ServicePort) bool { return old.Name == port.Name })
		if hasNodePorts && port.NodePort == 0 && same >= 0 && !slices.Contains(nodePorts, before.Ports[same].NodePort) {
			nodePorts[i] = before.Ports[same].NodePort
		}
	}
	return nodePorts
}

// WithNodePorts returns a copy of a Service with other node ports, which are given by the place of their ports in the list.
func WithNodePorts(service *unstructured.Unstructured, nodePorts map[int]int32) *unstructured.Unstructured {
	moved := service.DeepCopy()
	ports, _, _ := unstructured.NestedFieldNoCopy(moved.Object, "spec", "ports")
	for i, port := range mapsIn(ports) {
		if nodePort, moves := nodePorts[i]; moves {
			port["nodePort"] = int64(nodePort)
		}
	}
	return moved
}
