package backend

import (
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/internal/sandbox/node"
)

// records are what cluster DNS has for one name.
type records struct {
	addresses []netip.Addr
	targets   []target
}

// target is an SRV record.
type target struct {
	host string
	port int32
}

// member is an address behind a Service's name: its cluster IP, or a ready Pod if it is headless.
type member struct {
	hostname string // Empty for a cluster IP.
	ip       netip.Addr
}

// lookUp knows the names of Kubernetes' DNS specification, but for the reverse ones.
func (b *Backends) lookUp(name string) (found records, exists bool) {
	if name == "kubernetes.default.svc."+node.ClusterDomain {
		return records{addresses: []netip.Addr{netip.MustParseAddr(node.APIServerIP)}}, true
	}
	if pod, ok := strings.CutSuffix(name, ".pod."+node.ClusterDomain); ok {
		dashed, _, _ := strings.Cut(pod, ".")
		ip, err := netip.ParseAddr(strings.ReplaceAll(dashed, "-", "."))
		if err != nil || !ip.Is4() {
			return records{}, false
		}
		return records{addresses: []netip.Addr{ip}}, true
	}
	service, prefix := b.serviceNamed(name)
	if service != nil && service.Spec.Type == corev1.ServiceTypeExternalName && len(prefix) == 0 {
		// It resolves only if it names another Service.
		service, prefix = b.serviceNamed(strings.TrimSuffix(service.Spec.ExternalName, "."))
	}
	if service == nil {
		return records{}, false
	}
	for _, m := range b.members(service) {
		if len(prefix) == 0 || strings.Join(prefix, ".") == m.hostname {
			found.addresses = append(found.addresses, m.ip)
		}
		host := strings.TrimPrefix(m.hostname+"."+service.Name+"."+service.Namespace+".svc."+node.ClusterDomain, ".")
		for _, port := range service.Spec.Ports {
			if len(prefix) == 0 || strings.Join(prefix, ".") == strings.ToLower("_"+port.Name+"._"+string(port.Protocol)) {
				found.targets = append(found.targets, target{host, port.Port})
			}
		}
	}
	return found, len(found.addresses)+len(found.targets) > 0
}

// serviceNamed returns the Service in PREFIX.SERVICE.NAMESPACE.svc.cluster.local, or nil, and the labels of the prefix.
func (b *Backends) serviceNamed(name string) (service *corev1.Service, prefix []string) {
	rest, ok := strings.CutSuffix(name, ".svc."+node.ClusterDomain)
	labels := strings.Split(rest, ".")
	n := len(labels)
	if !ok || n < 2 {
		return nil, nil
	}
	service, err := b.shared.Core().V1().Services().Lister().Services(labels[n-1]).Get(labels[n-2])
	if err != nil {
		return nil, nil
	}
	return service, labels[:n-2]
}

func (b *Backends) members(service *corev1.Service) (members []member) {
	if ip, err := netip.ParseAddr(service.Spec.ClusterIP); err == nil {
		return []member{{ip: ip}}
	}
	all, _ := b.endpointSlices(service) // A list from a cache does not fail.
	for _, slice := range all {
		for _, e := range slice.Endpoints {
			if ip, err := netip.ParseAddr(e.Addresses[0]); err == nil && ip.Is4() && ptr.Deref(e.Conditions.Ready, true) {
				members = append(members, member{ptr.Deref(e.Hostname, strings.ReplaceAll(ip.String(), ".", "-")), ip})
			}
		}
	}
	return members
}
