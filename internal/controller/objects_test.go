package controller_test

import "fmt"

const (
	anyImage    = "example.com/app:1"
	crashes     = "dunnage-crash"
	neverStarts = "dunnage-pending"

	image = "{.spec.template.spec.containers[0].image}"
	value = "{.data.key}"

	sized    = `size: {type: integer}`
	coloured = sized + `, colour: {type: string}`
)

func (s *scene) settings(name, value string) object {
	return s.one(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %q, namespace: $NS}, data: {key: %q}}`, name, value)
}

func (s *scene) secret(name, key, value string) object {
	return s.one(`{apiVersion: v1, kind: Secret, metadata: {name: %q, namespace: $NS}, stringData: {%s: %q}}`, name, key, value)
}

func (s *scene) deployment(name, image string) object {
	return s.one(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s, namespace: $NS}, spec: {replicas: 1, selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: main, image: %[2]q}]}}}}`, name, image)
}

// things returns a CRD with no controller.
func (s *scene) things(version, properties string) object {
	return s.one(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.$GROUP}, spec: {group: $GROUP, scope: Namespaced,
  names: {kind: Thing, plural: things}, versions: [{name: %s, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%s}}}}}}]}}`, version, properties)
}

func (s *scene) thing(version, name, spec string) object {
	return s.one(`{apiVersion: $GROUP/%s, kind: Thing, metadata: {name: %s, namespace: $NS}, spec: {%s}}`, version, name, spec)
}

func (s *scene) binding(kind, account, roleKind, role string) object {
	name := fmt.Sprintf("name: %s, namespace: $NS", account)
	if kind == "ClusterRoleBinding" {
		name = "name: $NS-" + account
	}
	return s.one(`{apiVersion: rbac.authorization.k8s.io/v1, kind: %s, metadata: {%s}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %s, name: %s},
  subjects: [{kind: ServiceAccount, name: %s, namespace: $NS}]}`, kind, name, roleKind, role, account)
}

func (s *scene) role(name, rules string) object {
	return s.one(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %s, namespace: $NS}, rules: [%s]}`, name, rules)
}
