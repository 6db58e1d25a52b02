package topology_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
)

// object takes "GROUP/KIND/NAMESPACE/NAME", and the other fields as a YAML map without its braces.
func object(t *testing.T, id, body string) *unstructured.Unstructured {
	t.Helper()
	o, parts := &unstructured.Unstructured{}, strings.Split(id, "/")
	if err := yaml.Unmarshal([]byte("{"+body+"}"), &o.Object); err != nil {
		t.Fatalf("%v in %s", err, body)
	}
	o.SetGroupVersionKind(schema.GroupVersionKind{Group: parts[0], Version: "v1", Kind: parts[1]})
	o.SetNamespace(parts[2])
	o.SetName(parts[3])
	return o
}

func index(objects ...*unstructured.Unstructured) *topology.Index { return topology.New(objects) }

func names(workloads []*topology.Workload) string {
	var all []string
	for _, w := range workloads {
		all = append(all, w.Ref.Name)
	}
	return strings.Join(all, " ")
}

func TestMounts(t *testing.T) {
	const pod = `spec: {imagePullSecrets: [{name: pull}],
  volumes: [{secret: {secretName: a}}, {configMap: {name: b}}, {persistentVolumeClaim: {claimName: c}}, {emptyDir: {}},
    {projected: {sources: [{secret: {name: d}}, {configMap: {name: e}}]}}],
  initContainers: [{envFrom: [{secretRef: {name: f}}, {configMapRef: {name: g}}]}],
  containers: [{env: [{value: x}, {valueFrom: {secretKeyRef: {name: a}}}, {valueFrom: {secretKeyRef: {name: h}}}, {valueFrom: {configMapKeyRef: {name: a}}}]}]}`
	const want = "[Secret s/pull Secret s/a ConfigMap s/b PersistentVolumeClaim s/c Secret s/d ConfigMap s/e Secret s/f ConfigMap s/g Secret s/h ConfigMap s/a]"
	for kind, shape := range map[string]string{"/Pod": "%s", "apps/StatefulSet": "spec: {template: {%s}}", "batch/CronJob": "spec: {jobTemplate: {spec: {template: {%s}}}}"} {
		w := topology.WorkloadOf(object(t, kind+"/s/w", fmt.Sprintf(shape, pod)))
		if got := fmt.Sprint(w.Mounts()); got != want || w.Account().String() != "ServiceAccount s/default" {
			t.Errorf("%s runs as %s, and mounts %s", kind, w.Account(), got)
		}
	}
}

func TestAMalformedObjectHasNoRelations(t *testing.T) {
	x := index(object(t, "apps/Deployment/s/w", "spec: {template: [1], replicas: x}"), object(t, "/Service/s/w", "spec: {selector: 1}"),
		object(t, meta.RBAC+"/RoleBinding/s/w", "subjects: 1, roleRef: []"), object(t, meta.Admission+"/ValidatingWebhookConfiguration//w", "webhooks: 1"))
	if w := x.Workloads[0]; w.ScaledToZero || len(w.Mounts())+len(w.RBACObjects())+len(x.Webhooks)+len(x.Backends(bundle.Ref{Kind: "Service", Namespace: "s", Name: "w"})) > 0 {
		t.Errorf("got %+v", x)
	}
}

func TestBackends(t *testing.T) {
	const template = "spec: {template: {metadata: {labels: {app: a, tier: web}}}}"
	x := index(object(t, "apps/Deployment/s/match", template), object(t, "apps/Deployment/other/elsewhere", template), object(t, "batch/Job/s/job", template),
		object(t, "/Service/s/a", "spec: {selector: {app: a}}"), object(t, "/Service/s/b", "spec: {selector: {app: a, tier: db}}"), object(t, "/Service/s/bare", ""))
	for service, want := range map[string]string{"a": "match", "b": "", "bare": "", "absent": ""} {
		if got := names(x.Backends(bundle.Ref{Kind: "Service", Namespace: "s", Name: service})); got != want {
			t.Errorf("%s: got %q, want %q", service, got, want)
		}
	}
}

func TestProducers(t *testing.T) {
	workload, issuer := object(t, "/Pod/s/w", "spec: {volumes: [{secret: {secretName: tls}}]}"), object(t, "example.com/Issuer//ca", "")
	for _, c := range []struct{ id, body, want string }{
		{"example.com/Certificate/s/c", "spec: {secretName: tls, issuerRef: {name: ca}}", "[Certificate s/c Issuer ca]"},
		{"example.com/SealedSecret/s/tls", "", "[SealedSecret s/tls]"},
		{"example.com/ExternalSecret/s/e", "spec: {target: {name: tls}}", "[ExternalSecret s/e]"},
		{"example.com/Certificate/other/c", "spec: {secretName: tls}", "[]"},
		{"example.com/Reader/s/r", "spec: {secrets: [tls], mode: tls}", "[]"},
	} {
		instance := object(t, c.id, c.body)
		if x := index(workload, issuer, instance); fmt.Sprint(x.Producers(x.Workloads[0])) != c.want {
			t.Errorf("%s: got %v, want %s", c.id, x.Producers(x.Workloads[0]), c.want)
		}
		if x := index(workload, issuer, instance, object(t, "/Secret/s/tls", "")); len(x.Producers(x.Workloads[0])) > 0 {
			t.Errorf("%s yields a Secret that the bundle has", c.id)
		}
	}
}

func TestRights(t *testing.T) {
	const own = "{kind: ServiceAccount, namespace: s, name: default}"
	widgets := schema.GroupResource{Group: "example.com", Resource: "widgets"}
	roles := []*unstructured.Unstructured{
		object(t, "apps/Deployment/s/w", ""),
		object(t, meta.RBAC+"/ClusterRole//reader", "rules: [{apiGroups: [example.com], resources: [widgets], verbs: [get, list]}]"),
		object(t, meta.RBAC+"/ClusterRole//user", "rules: [{apiGroups: [example.com], resources: [widgets], verbs: [update]}]"),
		object(t, meta.RBAC+"/ClusterRole//controller", "metadata: {labels: {part: x}}, rules: [{apiGroups: [example.com], resources: [widgets, widgets/status], verbs: [patch]}]"),
		object(t, meta.RBAC+"/ClusterRole//reporter", "rules: [{apiGroups: [example.com], resources: [widgets/status], verbs: [patch]}]"),
		object(t, meta.RBAC+"/ClusterRole//sum", "aggregationRule: {clusterRoleSelectors: [{matchLabels: {part: x}}]}"),
		object(t, meta.RBAC+"/ClusterRole//registrar", "rules: [{apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [create]}]"),
	}
	for _, c := range []struct{ binding, role, subject, want string }{
		{"ClusterRoleBinding/", "reader", own, ""},
		{"ClusterRoleBinding/", "user", own, "here elsewhere"},
		{"ClusterRoleBinding/", "reporter", own, "here elsewhere"},
		{"ClusterRoleBinding/", "controller", own, "here elsewhere reconciles"},
		{"ClusterRoleBinding/", "sum", own, "here elsewhere reconciles"},
		{"RoleBinding/s", "controller", "{kind: ServiceAccount, name: default}", "here reconciles"},
		{"ClusterRoleBinding/", "user", "{kind: Group, name: 'system:serviceaccounts:s'}", "here elsewhere"},
		{"ClusterRoleBinding/", "user", "{kind: ServiceAccount, namespace: other, name: default}", ""},
		{"ClusterRoleBinding/", "registrar", own, "registers"},
		{"RoleBinding/s", "registrar", own, ""},
		{"ClusterRoleBinding/", "cluster-admin", own, "here elsewhere registers"},
		{"ClusterRoleBinding/", "unknown", own, "registers"},
		{"ClusterRoleBinding/", "view", own, ""},
	} {
		binding := object(t, meta.RBAC+"/"+c.binding+"/b", fmt.Sprintf("roleRef: {kind: ClusterRole, name: %s}, subjects: [%s]", c.role, c.subject))
		x := index(append([]*unstructured.Unstructured{binding}, roles...)...)
		var got []string
		for i, holds := range []bool{len(x.Writers(widgets, "s")) > 0, len(x.Writers(widgets, "other")) > 0, x.Workloads[0].Reconciles(widgets), len(x.Registrars()) > 0} {
			if holds {
				got = append(got, []string{"here", "elsewhere", "reconciles", "registers"}[i])
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestAControllerNamesTheGroup(t *testing.T) {
	bound := func(name, role string) []*unstructured.Unstructured {
		return []*unstructured.Unstructured{object(t, "apps/Deployment/"+name+"/"+name, ""),
			object(t, meta.RBAC+"/ClusterRoleBinding//"+name, "roleRef: {kind: ClusterRole, name: "+role+"}, subjects: [{kind: ServiceAccount, name: default, namespace: "+name+"}]")}
	}
	x := index(append(append(bound("admin", "cluster-admin"), bound("operator", "own")...),
		object(t, meta.RBAC+"/ClusterRole//own", "rules: [{apiGroups: [example.com], resources: ['*'], verbs: ['*']}]"))...)
	for group, want := range map[string]string{"example.com": "operator", "example.org": "admin"} {
		if got := names(x.Controllers(schema.GroupResource{Group: group, Resource: "widgets"}, topology.AnyNamespace)); got != want {
			t.Errorf("%s: got %q, want %q", group, got, want)
		}
	}
}

func TestIntercepts(t *testing.T) {
	const (
		rule = "rules: [{apiGroups: ['*'], apiVersions: [v1], operations: [CREATE], resources: [widgets]}]"
		prod = ": {matchLabels: {env: prod}}, " + rule
	)
	for name, c := range map[string]struct {
		webhook string
		change  func(*topology.Request)
		want    bool
	}{
		"a match":                      {rule, func(*topology.Request) {}, true},
		"another operation":            {rule, func(r *topology.Request) { r.Creates = false }, false},
		"another resource":             {rule, func(r *topology.Request) { r.Resource.Resource = "gadgets" }, false},
		"a kind that has no name yet":  {rule, func(r *topology.Request) { r.Resource.Resource = "" }, true},
		"an equivalent version":        {rule, func(r *topology.Request) { r.Resource.Version = "v2" }, true},
		"not under matchPolicy Exact":  {"matchPolicy: Exact, " + rule, func(r *topology.Request) { r.Resource.Version = "v2" }, false},
		"the group of webhooks":        {rule, func(r *topology.Request) { r.Resource.Group = meta.Admission }, false},
		"an object with the label":     {"objectSelector" + prod, func(r *topology.Request) { r.Labels = labels.Set{"env": "prod"} }, true},
		"an object without it":         {"objectSelector" + prod, func(*topology.Request) {}, false},
		"a namespace without it":       {"namespaceSelector" + prod, func(r *topology.Request) { r.NamespaceLabels = labels.Set{} }, false},
		"a namespace that is not read": {"namespaceSelector" + prod, func(*topology.Request) {}, true},
	} {
		request := topology.Request{Resource: schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}, Namespace: "s", Creates: true}
		c.change(&request)
		webhook := topology.WebhooksOf(object(t, meta.Admission+"/MutatingWebhookConfiguration//w", "webhooks: [{"+c.webhook+"}]"))[0]
		if got := webhook.Intercepts(request); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
