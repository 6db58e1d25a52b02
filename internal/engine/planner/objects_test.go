package planner_test

import (
	"fmt"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// groups has the API group of each built-in kind of the tests. Any other kind is in example.com.
func groups() map[string]string {
	return map[string]string{
		"Namespace": "", "ConfigMap": "", "Secret": "", "Service": "", "ServiceAccount": "", "PersistentVolumeClaim": "",
		"Deployment": "apps", "StatefulSet": "apps", "Job": "batch", "PriorityClass": "scheduling.k8s.io",
		"LimitRange": "", "ResourceQuota": "", "DaemonSet": "apps",
		"MutatingAdmissionPolicy": meta.Admission, "MutatingAdmissionPolicyBinding": meta.Admission,
		"ClusterRole": meta.RBAC, "ClusterRoleBinding": meta.RBAC,
		"CustomResourceDefinition": meta.Extensions, "APIService": meta.Aggregation, "ValidatingWebhookConfiguration": meta.Admission,
	}
}

// object returns an object in the namespace shop, if its kind has one. Body is its other fields.
func object(kind, name, body string) string {
	group, builtIn := groups()[kind]
	if !builtIn {
		group = "example.com"
	}
	namespace := ", namespace: shop"
	if meta.ClusterScoped(bundle.Ref{Group: group, Kind: kind}) {
		namespace = ""
	}
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s%s}\n%s", strings.TrimPrefix(group+"/v1", "/"), kind, name, namespace, body)
}

func with(metadata, object string) string {
	return strings.Replace(object, "metadata: {", "metadata: {"+metadata+", ", 1)
}

func annotated(annotations, object string) string {
	return with("annotations: {"+annotations+"}", object)
}

func finalized(object string) string { return with("finalizers: [example.com/clean-up]", object) }

func job(name, annotations string) string {
	return annotated(annotations, object("Job", name, "spec: {template: {spec: {containers: [{name: main, image: job}]}}}"))
}

// deployment runs as the account of its own name. Pod is more fields of its Pods' spec.
func deployment(name, pod string) string {
	return object("Deployment", name, fmt.Sprintf(
		"spec: {replicas: 1, template: {metadata: {labels: {app: %[1]s}}, spec: {serviceAccountName: %[1]s, containers: [{name: main, image: %[1]s}], %s}}}", name, pod))
}

func mounting(secret string) string {
	return "volumes: [{name: v, secret: {secretName: " + secret + "}}]"
}

// operator is a Deployment, with its Service and its account, which may do all to the resources.
func operator(name, group, resources, pod string) []string {
	return []string{
		deployment(name, pod), object("ServiceAccount", name, ""), object("Service", name, "spec: {selector: {app: "+name+"}}"),
		object("ClusterRole", name, fmt.Sprintf("rules: [{apiGroups: [%s], resources: [%s], verbs: ['*']}]", group, resources)),
		object("ClusterRoleBinding", name, fmt.Sprintf("roleRef: {kind: ClusterRole, name: %[1]s}\nsubjects: [{kind: ServiceAccount, namespace: shop, name: %[1]s}]", name)),
	}
}

func widgetOperator() []string { return operator("operator", "example.com", "widgets", "") }

func registrar() []string {
	return operator("registrar", meta.Extensions, "customresourcedefinitions", "")
}

// replaced returns the objects with one text in place of another.
func replaced(objects []string, old, text string) (result []string) {
	for _, object := range objects {
		result = append(result, strings.ReplaceAll(object, old, text))
	}
	return result
}

const converted = "conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: shop, name: operator}}}}"

// crd defines a kind in v1, or in the versions given, of which the first is stored. More is further fields of its spec.
func crd(kind, more string, versions ...string) string {
	if len(versions) == 0 {
		versions = []string{"v1"}
	}
	var list []string
	for i, v := range versions {
		list = append(list, fmt.Sprintf("{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}", v, i == 0))
	}
	plural := strings.ToLower(kind) + "s"
	return object("CustomResourceDefinition", plural+".example.com",
		fmt.Sprintf("spec: {group: example.com, scope: Namespaced, names: {kind: %s, plural: %s}, versions: [%s], %s}", kind, plural, strings.Join(list, ", "), more))
}

// webhook has the Service operator admit the resources of any group. More is its further fields.
func webhook(resources, more string) string {
	return object("ValidatingWebhookConfiguration", "check", fmt.Sprintf(`webhooks:
- {name: check.example.com, clientConfig: {service: {namespace: shop, name: operator}},
   rules: [{apiGroups: ['*'], apiVersions: [v1], operations: ['*'], resources: [%s]}], %s}`, resources, more))
}

func list(objects ...string) []string { return objects }

func terminating(object string) string {
	return with("deletionTimestamp: '2020-01-01T00:00:00Z'", object)
}

func kept(object string) string { return annotated("helm.sh/resource-policy: keep", object) }

// appliedBy gives an object the entry in managedFields that a server-side apply leaves.
func appliedBy(manager, object string) string {
	const entry = "managedFields: [{manager: %s, operation: Apply, apiVersion: v1, fieldsType: FieldsV1, fieldsV1: {'f:data': {'f:a': {}}}}]"
	return with(fmt.Sprintf(entry, manager), object)
}

// labelledFor gives an object the labels of a release in the namespace shop.
func labelledFor(release, object string) string {
	return with("labels: {dunnage.dev/release: "+release+", dunnage.dev/release-namespace: shop}", object)
}

// claimedBy gives a CRD Dunnage's label, and the claims of some releases in the namespace shop.
func claimedBy(definition string, releases ...string) string {
	var claims []string
	for _, name := range releases {
		claims = append(claims, meta.ClaimKey(plan.Release{Namespace: "shop", Name: name})+": shop/"+name)
	}
	return with("labels: {dunnage.dev/managed: 'true'}", annotated(strings.Join(claims, ", "), definition))
}

// widgetsWith defines the kind Widget in v1, with a string field of each name.
func widgetsWith(names ...string) string {
	var properties []string
	for _, name := range names {
		properties = append(properties, name+": {type: string}")
	}
	return strings.Replace(crd("Widget", ""), "x-kubernetes-preserve-unknown-fields: true", "properties: {"+strings.Join(properties, ", ")+"}", 1)
}
