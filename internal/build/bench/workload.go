//go:build unix

package main

import (
	"fmt"
	"strings"
)

// workload is a release. Each CRD has an API group of its own.
type workload struct {
	name, namespace string
	// customResources is the number for each CRD.
	crds, customResources, configMaps int
	// operator adds a Deployment, with its ServiceAccount and RBAC.
	operator bool
	// beta has each CRD serve a second version.
	beta bool
}

func operator() workload {
	return workload{name: "operator", namespace: "shop", crds: 1, customResources: 5, configMaps: 1, operator: true}
}

// wide has 51 objects for each CRD, counting the CRD.
func wide(name string, crds int) workload {
	return workload{name: name, namespace: "shop", crds: crds, customResources: 40, configMaps: 10 * crds}
}

func (w workload) objects() int { return strings.Count(w.definitions()+w.rest(""), "---\n") }

func (w workload) group(i int) string { return fmt.Sprintf("g%d.%s.example.com", i, w.namespace) }

func (w workload) definitions() string {
	var text strings.Builder
	versions := []string{version("v1", true, sizeAndColour)}
	if w.beta {
		versions = append(versions, version("v1beta1", false, sizeAndColour))
	}
	for i := range w.crds {
		text.WriteString(crd(w.group(i), versions...))
	}
	return text.String()
}

// rest returns all but the CRDs. The mark is a value of the first ConfigMap.
func (w workload) rest(mark string) string {
	var text strings.Builder
	if w.operator {
		fmt.Fprintf(&text, operatorText, w.namespace, w.group(0))
	}
	for i := range w.configMaps {
		text.WriteString(configMap(w.namespace, fmt.Sprint("c", i), mark))
		mark = "same"
	}
	for i := range w.crds * w.customResources {
		text.WriteString(widget(w.group(i/w.customResources), w.namespace, fmt.Sprint("w", i%w.customResources)))
	}
	return text.String()
}

const (
	sizeAlone     = "size: {type: integer}"
	sizeAndColour = sizeAlone + ", colour: {type: string}"
)

func crd(group string, versions ...string) string {
	return fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.%[1]s
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [%[2]s]
`, group, strings.Join(versions, ", "))
}

func version(name string, storage bool, properties string) string {
	schema := "{type: object, properties: {spec: {type: object, properties: {" + properties + "}}}}"
	return fmt.Sprintf("{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: %s}}", name, storage, schema)
}

func widget(group, namespace, name string) string {
	return fmt.Sprintf("---\napiVersion: %s/v1\nkind: Widget\nmetadata:\n  name: %s\n  namespace: %s\nspec:\n  size: 1\n",
		group, name, namespace)
}

func configMap(namespace, name, mark string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\n  namespace: %s\ndata:\n  mark: %q\n",
		name, namespace, mark)
}

const operatorText = `---
apiVersion: v1
kind: ServiceAccount
metadata: {name: operator, namespace: %[1]s}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s}
rules: [{apiGroups: [%[2]s], resources: ["*"], verbs: ["*"]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}
subjects: [{kind: ServiceAccount, name: operator, namespace: %[1]s}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: operator, namespace: %[1]s}
spec:
  selector: {matchLabels: {app: operator}}
  template:
    metadata: {labels: {app: operator}}
    spec:
      serviceAccountName: operator
      containers: [{name: operator, image: example.com/operator}]
`
