package source_test

import (
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/source"
)

func operatorFiles(required string) string {
	return `
-- op/metadata/annotations.yaml --
annotations:
  operators.operatorframework.io.bundle.mediatype.v1: registry+v1
  operators.operatorframework.io.bundle.package.v1: op
-- op/manifests/crd.yaml --
` + crd("Hook") + `
-- op/manifests/csv.yaml --
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata: {name: op.v1.0.0, namespace: placeholder}
spec:
  minKubeVersion: 1.25.0
  installModes:
  - {type: AllNamespaces, supported: true}
  - {type: OwnNamespace, supported: true}
  - {type: SingleNamespace, supported: true}
  customresourcedefinitions:
    owned: [{name: hooks.example.com, kind: Hook, version: v1}, {name: laters.example.com, kind: Later, version: v1}]
    ` + required + `
  apiservicedefinitions:
    owned: [{group: api.example.com, version: v1, kind: Report, deploymentName: manager, containerPort: 9443}]
  install:
    strategy: deployment
    spec:
      permissions:
      - {serviceAccountName: manager, rules: [{apiGroups: [""], resources: [configmaps], verbs: [get]}]}
      - {serviceAccountName: manager, rules: [{apiGroups: [""], resources: [events], verbs: [create]}]}
      clusterPermissions:
      - {serviceAccountName: manager, rules: [{apiGroups: [""], resources: [nodes], verbs: [get]}]}
      deployments:
      - name: manager
        spec:
          selector: {matchLabels: {app: op}}
          template:
            metadata: {labels: {app: op}}
            spec:
              serviceAccountName: manager
              containers: [{name: manager, image: op, volumeMounts: [{name: own, mountPath: /tmp/k8s-webhook-server/serving-certs/}]}]
              volumes: [{name: own, secret: {secretName: made-by-nothing}}]
  webhookdefinitions:
  - {type: ConversionWebhook, generateName: convert.example.com, deploymentName: manager, targetPort: 9443, webhookPath: /convert,
     admissionReviewVersions: [v1], conversionCRDs: [hooks.example.com]}
  - {type: ValidatingAdmissionWebhook, generateName: check.example.com, deploymentName: manager, targetPort: 9443, webhookPath: /check,
     admissionReviewVersions: [v1], sideEffects: None, rules: [{apiGroups: [example.com], apiVersions: [v1], operations: [CREATE], resources: [hooks]}]}
`
}

func refs(b *bundle.Bundle, kind string) string {
	var all []string
	for _, o := range b.Objects {
		if o.GetKind() == kind {
			all = append(all, o.GetNamespace()+"/"+o.GetName())
		}
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func TestOperatorRightsFollowTheInstallMode(t *testing.T) {
	inFolder(t, operatorFiles(""))
	const watched = `.spec.template.metadata.annotations.olm\.targetNamespaces`
	b := load(t, source.Options{Namespace: "ops"}, "op")
	equal(t, refs(b, "ClusterRole")+"|"+refs(b, "Role")+"|"+refs(b, "ServiceAccount")+"|"+refs(b, "ClusterServiceVersion"), "/op:ops:manager /op:ops:manager:cluster||ops/manager|")
	equal(t, field(t, b, "ClusterRole/op:ops:manager", ".rules[*].resources[*]"), "configmaps events namespaces")
	equal(t, field(t, b, "Deployment/manager", watched)+field(t, b, "check.example.com", ".webhooks[0].namespaceSelector"), "")
	equal(t, fmt.Sprint(b.RuntimeKinds), "[Later.example.com Report.api.example.com]")
	equal(t, find(t, b, "Deployment/manager").OriginOf("spec.selector").Line, 26)

	b = load(t, source.Options{Namespace: "ops", WatchNamespaces: []string{"team"}}, "op")
	equal(t, refs(b, "ClusterRole")+"|"+refs(b, "Role"), "/op:ops:manager:cluster|ops/op:ops:manager team/op:ops:manager")
	equal(t, field(t, b, "Deployment/manager", watched), "team")
	equal(t, field(t, b, "check.example.com", ".webhooks[0].namespaceSelector.matchExpressions[0].values"), `["team"]`)
	refused(t, "error[install-mode] op/manifests/csv.yaml:6: watching a, b needs the install mode MultiNamespace", source.Options{WatchNamespaces: []string{"b", "a"}}, "op")

	write(t, "op/manifests/csv.yaml", strings.Replace(read(t, "op/manifests/csv.yaml"), "AllNamespaces, supported: true", "AllNamespaces, supported: false", 1))
	equal(t, field(t, load(t, source.Options{Namespace: "ops"}, "op"), "Deployment/manager", watched), "ops")
	equal(t, refs(load(t, source.Options{}, "op/manifests"), "ClusterServiceVersion"), "placeholder/op.v1.0.0")
}

func TestOperatorCertificatesAreGeneratedAndKept(t *testing.T) {
	inFolder(t, operatorFiles("")+"-- cert-manager.yaml --\n"+strings.ReplaceAll(crd("Certificate"), "example.com", "cert-manager.io"))
	b := load(t, source.Options{Namespace: "ops"}, "op")
	decoded := func(name, path string) []byte {
		data, err := base64.StdEncoding.DecodeString(field(t, b, name, path))
		must(t, err)
		return data
	}
	leaf, err := cert.ParseCertsPEM(decoded("Secret/manager-service-cert", `.data.tls\.crt`))
	must(t, err)
	for name, path := range map[string]string{"check.example.com": ".webhooks[0].clientConfig", "hooks.example.com": ".spec.conversion.webhook.clientConfig", "v1.api.example.com": ".spec"} {
		roots, err := cert.NewPoolFromBytes(decoded(name, path+".caBundle"))
		must(t, err)
		_, err = leaf[0].Verify(x509.VerifyOptions{Roots: roots, DNSName: field(t, b, name, path+".service.name") + ".ops.svc"})
		must(t, err)
	}
	equal(t, field(t, b, "Deployment/manager", ".spec.template.spec.volumes[*].secret.secretName"), "manager-service-cert manager-service-cert")
	equal(t, field(t, b, "Service/manager-service", ".spec.ports"), `[{"name":"443","port":443,"targetPort":9443}]`)

	again := load(t, after(b, 1, source.Options{Namespace: "ops"}), "op")
	equal(t, content(t, again)+string(again.Memo), content(t, b)+string(b.Memo))
	equal(t, refs(load(t, after(b, 1, source.Options{Namespace: "ops"}), "op", "cert-manager.yaml"), "Certificate"), "")

	b = load(t, source.Options{Namespace: "ops"}, "op", "cert-manager.yaml")
	equal(t, refs(b, "Certificate")+"|"+refs(b, "Issuer")+"|"+refs(b, "Secret"), "ops/manager-service-cert|ops/manager-service-cert|")
	for _, name := range []string{"check.example.com", "hooks.example.com", "v1.api.example.com"} {
		equal(t, field(t, b, name, `.metadata.annotations.cert-manager\.io/inject-ca-from`), "ops/manager-service-cert")
	}
}

func TestWhatAnOperatorRequiresIsUncheckedWithoutACluster(t *testing.T) {
	inFolder(t, operatorFiles("")+`-- op/metadata/dependencies.yaml --
dependencies:
- {type: olm.package, value: {packageName: db, version: ">1.0.0"}}
- {type: olm.gvk, value: {group: example.com, kind: Need, version: v1}}
-- op/metadata/properties.yaml --
properties:
- {type: olm.maxOpenShiftVersion, value: "4.20"}
- {type: olm.gvk, value: {group: example.com, kind: Hook, version: v1}}
- {type: olm.gvk.required, value: {group: example.com, kind: Want, version: v1}}
- {type: olm.package.required, value: {packageName: queue, versionRange: ">2.0.0"}}
`)
	_, said := attempt(t, source.Options{}, "op")
	equal(t, said, `unchecked[missing-dependency] op/metadata/dependencies.yaml:2: has a dependency that only OLM can resolve: olm.package db >1.0.0 []
unchecked[missing-dependency] op/metadata/dependencies.yaml:3: requires Need.example.com in version v1 []
unchecked[missing-dependency] op/metadata/properties.yaml:4: requires Want.example.com in version v1 []
unchecked[missing-dependency] op/metadata/properties.yaml:5: has a dependency that only OLM can resolve: olm.package queue >2.0.0 []
`)
	refused(t, "error[kube-version] op/manifests/csv.yaml:5", source.Options{KubeVersion: "1.24.0"}, "op")
}

func TestBadOperators(t *testing.T) {
	for _, c := range [][3]string{
		{"registry+v1", "plain+v0", "does not describe a registry+v1 bundle"},
		{"kind: ClusterServiceVersion", "kind: Subscription", "contains 0 ClusterServiceVersions"},
		{"strategy: deployment", "strategy: helm", `the install strategy is "helm"`},
		{"minKubeVersion: 1.25.0", "minKubeVersion: [1]", "is malformed"},
		{"deploymentName: manager, targetPort", "deploymentName: other, targetPort", `csv.yaml:34: there is no deployment "other"`},
		{"conversionCRDs: [hooks", "conversionCRDs: [others", "which the bundle does not ship"},
		{"type: ValidatingAdmissionWebhook", "type: Other", `its type "Other" is unknown`},
		{"targetPort: 9443", "targetPort: 8443", "leads to both 8443 and 9443"},
		{"ConversionWebhook, generateName: convert", "ValidatingAdmissionWebhook, generateName: check", "two webhooks of one type"},
		{"  template:", "  other:", "no Pod template"},
		{"selector: {matchLabels: {app: op}}", "selector: {}", "needs matchLabels"},
	} {
		t.Run(c[2], func(t *testing.T) {
			inFolder(t, strings.Replace(operatorFiles(""), c[0], c[1], 1))
			refused(t, c[2], source.Options{}, "op")
		})
	}
}
