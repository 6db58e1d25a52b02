package olm

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
)

const (
	certManager = "cert-manager.io/v1"
	injectKey   = "cert-manager.io/inject-ca-from"
	// certificateKey changes with the certificate, so that a renewal restarts the Pods.
	certificateKey = "dunnage.dev/certificate"
	maxNameLength  = 63
)

// server is a port of a Deployment's Service, behind a certificate.
type server struct {
	namespace, service, account string
	port                        int64
	// ca is nil if cert-manager injects it, from the Certificate of this name.
	ca          []byte
	certificate string
}

// serve adds a port to a Deployment's Service. The first call for a Deployment creates that Service and its certificate.
func (in *install) serve(from, name string, port int64, targetPort any) (server, error) {
	deployments := in.spec.Install.Spec.Deployments
	i := slices.IndexFunc(deployments, func(d deployment) bool { return d.Name == name })
	if i < 0 {
		return server{}, in.invalid(from+".deploymentName", "there is no deployment %q to serve this", name)
	}
	stem := strings.ReplaceAll(name, ".", "-")
	s := server{namespace: in.namespace, service: suffixed(stem, "-service"), account: deployments[i].account(), port: port}
	s.certificate = s.service + "-cert"
	selector, _, _ := unstructured.NestedMap(deployments[i].Spec, "selector", "matchLabels")
	if len(selector) == 0 {
		return s, in.invalid(fmt.Sprintf("spec.install.spec.deployments[%d].spec.selector", i),
			"the deployment %q needs matchLabels for its Service", name)
	}
	if in.ports == nil {
		in.ports = map[string]map[int64]any{}
	}
	if in.ports[name] == nil {
		in.ports[name] = map[int64]any{}
	}
	targetPort = cmp.Or(targetPort, any(port))
	if taken, ok := in.ports[name][port]; ok && fmt.Sprint(taken) != fmt.Sprint(targetPort) {
		return s, in.invalid(from, "port %d of the deployment %q leads to both %v and %v", port, name, taken, targetPort)
	}
	in.ports[name][port] = targetPort
	var ports []any
	for _, p := range slices.Sorted(maps.Keys(in.ports[name])) {
		ports = append(ports, fields{"name": strconv.FormatInt(p, 10), "port": p, "targetPort": in.ports[name][p]})
	}
	in.add(from, "v1", "Service", in.namespace, s.service, fields{"spec": fields{"selector": selector, "ports": ports}})
	workload := in.objects[in.index(bundle.Ref{Group: "apps", Kind: "Deployment", Namespace: in.namespace, Name: name})]
	mount(workload.Object, s.certificate)
	err := in.certify(from, &s, workload)
	return s, err
}

func suffixed(stem, suffix string) string {
	return strings.TrimRight(stem[:min(len(stem), maxNameLength-len(suffix))], "-") + suffix
}

func (in *install) certify(from string, s *server, workload bundle.Object) error {
	host := s.service + "." + in.namespace
	hosts := []string{host + ".svc", host, host + ".svc.cluster.local"}
	if in.issuer.certManager {
		in.add(from, certManager, "Issuer", in.namespace, s.certificate, fields{"spec": fields{"selfSigned": fields{}}})
		in.add(from, certManager, "Certificate", in.namespace, s.certificate, fields{"spec": fields{
			"secretName": s.certificate, "dnsNames": list(hosts...), "usages": list("server auth", "digital signature", "key encipherment"),
			"duration": leafLife.String(), "issuerRef": fields{"name": s.certificate},
		}})
		return nil
	}
	leaf, ca, err := in.issuer.issue(hosts)
	if err != nil {
		return fmt.Errorf("make a certificate for %s: %w", host, err)
	}
	s.ca = ca
	in.add(from, "v1", "Secret", in.namespace, s.certificate, fields{
		"type": "kubernetes.io/tls", "data": fields{"tls.crt": encoded(leaf.Cert), "tls.key": encoded(leaf.Key), "ca.crt": encoded(ca)},
	})
	set(workload.Object, fmt.Sprintf("%.8x", sha256.Sum256(leaf.Cert)), "spec", "template", "metadata", "annotations", certificateKey)
	return nil
}

func encoded(data []byte) string { return base64.StdEncoding.EncodeToString(data) }

// mount puts a Secret in the two places where OLM does, in place of what the Pod has there.
func mount(workload fields, secret string) {
	pod := workload["spec"].(fields)["template"].(fields)["spec"].(fields) // addDeployments has checked it.
	containers, _ := pod["containers"].([]any)
	for _, m := range []struct{ volume, dir, file string }{
		{"webhook-cert", "/tmp/k8s-webhook-server/serving-certs", "tls"},
		{"apiservice-cert", "/apiserver.local.config/certificates", "apiserver"},
	} {
		replaced := []string{m.volume}
		for _, item := range containers {
			if container, ok := item.(fields); ok {
				container["volumeMounts"] = append(without(container["volumeMounts"], func(have fields) bool {
					inTheWay := path.Clean(fmt.Sprint(have["mountPath"])) == m.dir
					if inTheWay {
						replaced = append(replaced, fmt.Sprint(have["name"]))
					}
					return inTheWay
				}), fields{"name": m.volume, "mountPath": m.dir, "readOnly": true})
			}
		}
		pod["volumes"] = append(without(pod["volumes"], func(have fields) bool {
			name := fmt.Sprint(have["name"])
			isNowUnused := slices.Contains(replaced, name) && !mounted(pod, name)
			return name == m.volume || isNowUnused
		}), fields{"name": m.volume, "secret": fields{"secretName": secret, "items": []any{
			fields{"key": "tls.crt", "path": m.file + ".crt"}, fields{"key": "tls.key", "path": m.file + ".key"},
		}}})
	}
}

func mounted(pod fields, volume string) bool {
	return slices.ContainsFunc(slices.Concat(items(pod["containers"]), items(pod["initContainers"])), func(container fields) bool {
		return slices.ContainsFunc(items(container["volumeMounts"]), func(m fields) bool { return m["name"] == volume })
	})
}

func items(value any) (out []fields) {
	all, _ := value.([]any)
	for _, item := range all {
		if m, ok := item.(fields); ok {
			out = append(out, m)
		}
	}
	return out
}

func without(value any, drop func(fields) bool) []any {
	all, _ := value.([]any)
	return slices.DeleteFunc(all, func(item any) bool {
		m, ok := item.(fields)
		return ok && drop(m)
	})
}

func (s server) clientConfig(urlPath string) fields {
	service := fields{"namespace": s.namespace, "name": s.service, "port": s.port}
	if urlPath != "" {
		service["path"] = urlPath
	}
	if s.ca == nil {
		return fields{"service": service}
	}
	return fields{"service": service, "caBundle": encoded(s.ca)}
}

// annotate tells cert-manager to inject its CA into an object, or not to.
func (s server) annotate(o bundle.Object) {
	if s.ca == nil {
		set(o.Object, s.namespace+"/"+s.certificate, "metadata", "annotations", injectKey)
	} else {
		unstructured.RemoveNestedField(o.Object, "metadata", "annotations", injectKey)
	}
}
