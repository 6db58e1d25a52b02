package topology

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
)

// UniqueValue is something that only one object of a cluster can have at a time.
type UniqueValue struct {
	Kind ValueKind
	Text string
	// nodes is the node selector of a host port. DaemonSets that run on other nodes may use the same port.
	nodes string
}

// ValueKind is a kind of unique value.
type ValueKind string

// The kinds of unique values. Some ingress controllers give a whole host to one object, and others each of its paths.
const (
	NodePort        ValueKind = "node port"
	ClusterIP       ValueKind = "cluster IP"
	Host            ValueKind = "host"
	HostPath        ValueKind = "address"
	HostPort        ValueKind = "host port"
	DefaultPriority ValueKind = "role"
)

// String names the value, as in "the node port 30080".
func (v UniqueValue) String() string { return "the " + string(v.Kind) + " " + v.Text }

// NodePortValue returns the unique value of a node port.
func NodePortValue(port int32) UniqueValue {
	return UniqueValue{Kind: NodePort, Text: strconv.Itoa(int(port))}
}

// IsRoute reports whether an object is one of OpenShift's Routes.
func IsRoute(ref bundle.Ref) bool { return meta.Is(ref, "route.openshift.io", "Route") }

// UniqueValues returns the unique values that an object has or asks for. The object may be nil.
func UniqueValues(object *unstructured.Unstructured) []UniqueValue {
	if object == nil {
		return nil
	}
	var values []UniqueValue
	switch ref := (bundle.Object{Unstructured: object}).Ref(); {
	case meta.Is(ref, "", "Service"):
		values = serviceValues(decode[corev1.Service](object.Object).Spec)
	case meta.Is(ref, networkingv1.GroupName, "Ingress"):
		values = ingressValues(decode[networkingv1.Ingress](object.Object).Spec)
	case IsRoute(ref):
		host, _, _ := unstructured.NestedString(object.Object, "spec", "host")
		path, _, _ := unstructured.NestedString(object.Object, "spec", "path")
		if host != "" { // Otherwise OpenShift makes one from the Route's name.
			values = hostValues(host, path)
		}
	case meta.Is(ref, "apps", "DaemonSet"):
		values = hostPorts(WorkloadOf(object))
	case IsDefaultPriority(object):
		values = []UniqueValue{{Kind: DefaultPriority, Text: "of the default PriorityClass"}}
	}
	var distinct []UniqueValue
	for _, value := range values {
		if !slices.Contains(distinct, value) {
			distinct = append(distinct, value)
		}
	}
	return distinct
}

// IsDefaultPriority reports whether an object is the PriorityClass of the Pods that name none.
func IsDefaultPriority(object *unstructured.Unstructured) bool {
	isDefault, _, _ := unstructured.NestedBool(object.Object, "globalDefault")
	return isDefault && meta.Is(bundle.Object{Unstructured: object}.Ref(), "scheduling.k8s.io", "PriorityClass")
}

func serviceValues(spec corev1.ServiceSpec) (values []UniqueValue) {
	for _, port := range spec.Ports {
		if port.NodePort != 0 {
			values = append(values, NodePortValue(port.NodePort))
		}
	}
	if spec.HealthCheckNodePort != 0 {
		values = append(values, NodePortValue(spec.HealthCheckNodePort))
	}
	for _, ip := range append(spec.ClusterIPs, spec.ClusterIP) {
		if ip != "" && ip != corev1.ClusterIPNone {
			values = append(values, UniqueValue{Kind: ClusterIP, Text: ip})
		}
	}
	return values
}

func ingressValues(spec networkingv1.IngressSpec) (values []UniqueValue) {
	for _, rule := range spec.Rules {
		if rule.HTTP == nil {
			values = append(values, hostValues(rule.Host, "")...)
			continue
		}
		for _, path := range rule.HTTP.Paths {
			values = append(values, hostValues(rule.Host, path.Path)...)
		}
	}
	return values
}

func hostValues(host, path string) []UniqueValue {
	address := UniqueValue{Kind: HostPath, Text: cmp.Or(host, "*") + cmp.Or(path, "/")}
	if host == "" {
		return []UniqueValue{address}
	}
	return []UniqueValue{{Kind: Host, Text: host}, address}
}

// hostPorts serves DaemonSets alone. The Pods of any other workload may find a node on which their port is free.
func hostPorts(daemonSet *Workload) (values []UniqueValue) {
	nodes := labels.Set(daemonSet.Pod.Spec.NodeSelector).String()
	for _, container := range daemonSet.Containers() {
		for _, port := range container.Ports {
			if daemonSet.Pod.Spec.HostNetwork {
				port.HostPort = port.ContainerPort
			}
			if port.HostPort != 0 {
				text := fmt.Sprintf("%d/%s", port.HostPort, cmp.Or(port.Protocol, corev1.ProtocolTCP))
				values = append(values, UniqueValue{Kind: HostPort, Text: text, nodes: nodes})
			}
		}
	}
	return values
}

// WithoutValues returns a copy of an object that does not ask for some values, so that a dry run can judge all the rest of it.
func WithoutValues(object *unstructured.Unstructured, values []UniqueValue) *unstructured.Unstructured {
	probe := object.DeepCopy()
	spec, _ := probe.Object["spec"].(map[string]any)
	withHost := append(mapsIn(spec["rules"]), spec) // An Ingress has a host in each rule, and a Route has one.
	for _, value := range values {
		switch value.Kind {
		case NodePort:
			for _, port := range mapsIn(spec["ports"]) {
				deleteIfEqual(port, "nodePort", value.Text)
			}
			deleteIfEqual(spec, "healthCheckNodePort", value.Text)
		case ClusterIP:
			delete(spec, "clusterIP")
			delete(spec, "clusterIPs")
		case Host, HostPath:
			for _, rule := range withHost {
				if host, _ := rule["host"].(string); host != "" {
					rule["host"] = otherHost(host)
				}
			}
			withHost = nil
		case DefaultPriority:
			delete(probe.Object, "globalDefault")
		case HostPort:
			// Only the scheduler minds it.
		}
	}
	return probe
}

// otherHost returns a host below the given one, which a policy on domains is likely to accept too.
func otherHost(host string) string {
	if len(host) > 1 && host[0] == '*' {
		return "*.dry-run" + host[1:]
	}
	return "dry-run." + host
}

func deleteIfEqual(fields map[string]any, name, text string) {
	if fmt.Sprint(fields[name]) == text {
		delete(fields, name)
	}
}

// mapsIn returns the maps of a list. They stay untyped, so that a copy of the object keeps every field.
func mapsIn(list any) (found []map[string]any) {
	items, _ := list.([]any)
	for _, item := range items {
		if fields, ok := item.(map[string]any); ok {
			found = append(found, fields)
		}
	}
	return found
}

// RoutedServices returns the Services through which a Service, an Ingress or a Route sends its traffic.
func RoutedServices(object *unstructured.Unstructured) (services []bundle.Ref) {
	ref := bundle.Object{Unstructured: object}.Ref()
	add := func(name string) {
		services = append(services, bundle.Ref{Kind: "Service", Namespace: ref.Namespace, Name: name})
	}
	switch {
	case meta.Is(ref, "", "Service"):
		add(ref.Name)
	case IsRoute(ref):
		name, _, _ := unstructured.NestedString(object.Object, "spec", "to", "name")
		add(name)
	case meta.Is(ref, networkingv1.GroupName, "Ingress"):
		for _, rule := range decode[networkingv1.Ingress](object.Object).Spec.Rules {
			for _, path := range cmp.Or(rule.HTTP, &networkingv1.HTTPIngressRuleValue{}).Paths {
				if service := path.Backend.Service; service != nil {
					add(service.Name)
				}
			}
		}
	}
	return services
}
