package source_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"testing"

	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/source"
)

func inCluster(t *testing.T) (source.Options, *sandboxtest.Client) {
	config := sandboxtest.Config(t)
	return source.Options{Cluster: config, Release: "shop", Namespace: sandboxtest.Namespace(t)}, sandboxtest.NewClient(t, config)
}

func create(c *sandboxtest.Client, namespace string, objects ...bundle.Object) {
	for _, o := range objects {
		object := o.DeepCopy()
		if object.GetKind() != "CustomResourceDefinition" {
			object.SetNamespace(namespace)
		}
		c.Apply(object)
	}
}

func TestLookupTakesEffectAndShiftsNoPassword(t *testing.T) {
	options, c := inCluster(t)
	kept := func(name string) string {
		return "-- app/templates/" + name + ".yaml --\n" + configMap(name, `password: {{ include "kept" (list . "`+name+`") }}`, "salt: {{ randAlpha 20 }}")
	}
	inFolder(t, "-- app/Chart.yaml --\n"+chartFile("app", "1.0.0")+`
-- app/templates/_helpers.tpl --
{{ define "kept" }}{{ with lookup "v1" "ConfigMap" (first .).Release.Namespace (last .) }}{{ .data.password }}{{ else }}{{ randAlpha 20 }}{{ end }}{{ end }}
`+kept("one")+kept("two")+`
-- app/templates/user.yaml --
`+configMap("user", `sum: a{{ include (print .Template.BasePath "/one.yaml") . | sha256sum }}`, `revision: "{{ .Release.Revision }}"`,
		`unserved: "{{ lookup "absent.example.com/v1" "Thing" "" "a" }}"`, `secrets: "{{ len (lookup "v1" "Secret" .Release.Namespace "").items }}"`))
	first := load(t, options, "app")
	equal(t, field(t, first, "user", ".data.unserved"), "map[]")
	for _, name := range []string{"two", "one"} {
		create(c, options.Namespace, find(t, first, name))
		again := load(t, after(first, 1, options), "app")
		equal(t, content(t, again)+string(again.Memo), content(t, first)+string(first.Memo))
	}

	c.Apply(sandboxtest.Ref("v1", "Secret", options.Namespace, "new"))
	changed := load(t, after(first, 1, options), "app")
	equal(t, field(t, changed, "user", ".data.secrets")+" "+field(t, changed, "user", ".data.revision"), "1 2")
	equal(t, field(t, changed, "one", ".data.salt"), field(t, first, "one", ".data.salt"))

	options.Cluster = rest.CopyConfig(options.Cluster)
	options.Cluster.Impersonate.UserName = "nobody"
	refused(t, "failed: look up ConfigMap", options, "app")
}

func TestCapabilitiesComeFromTheCluster(t *testing.T) {
	options, c := inCluster(t)
	inFolder(t, "-- app/Chart.yaml --\n"+chartFile("app", "1.0.0")+`
-- app/templates/crd.yaml --
{{ if not (.Capabilities.APIVersions.Has "example.com/v1/Guarded") }}
`+crd("Guarded")+`{{ end }}
-- app/templates/a.yaml --
`+when("apps/v1/Deployment", configMap("built-in")+"---\n")+when("example.com/v1/Guarded", configMap("guarded")+"---\n")+when("example.com/v1/Late", configMap("late"))+`
-- late.yaml --
`+crd("Late"))
	first := load(t, options, "app")
	equal(t, names(first), "built-in guarded guardeds.example.com")
	create(c, "", find(t, first, "guardeds.example.com"))
	create(c, "", load(t, options, "late.yaml").Objects...)
	sandboxtest.Eventually(t, func() error {
		if got := names(load(t, options, "app")); got != "built-in guarded late" {
			return fmt.Errorf("another release gets %s", got)
		}
		return nil
	})
	equal(t, names(load(t, after(first, 1, options), "app")), "built-in guarded guardeds.example.com late")
}

func TestAGroupThatIsDownIsNotTakenForGone(t *testing.T) {
	options, c := inCluster(t)
	inFolder(t, "-- app/Chart.yaml --\n"+chartFile("app", "1.0.0")+"-- app/templates/a.yaml --\n"+
		configMap("a", `group: "{{ .Capabilities.APIVersions.Has "down.example.com/v1" }}"`)+"---\n"+
		when("down.example.com/v1/Thing", "{apiVersion: down.example.com/v1, kind: Thing, metadata: {name: thing}}\n")+
		"-- before.yaml --\n{apiVersion: down.example.com/v1, kind: Thing, metadata: {name: thing}}")
	service := fixture.Objects(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.down.example.com}, spec: {group: down.example.com, version: v1,
  groupPriorityMinimum: 100, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: default, name: absent}}}`)[0]
	c.Apply(service)
	defer c.Delete(service)
	options = after(load(t, source.Options{}, "before.yaml"), 1, options)
	sandboxtest.Eventually(t, func() error {
		if b := load(t, options, "app"); names(b) != "a thing" || field(t, b, "a", ".data.group") != "true" {
			return fmt.Errorf("got %s", content(t, b))
		}
		return nil
	})
}

func TestValuesThatWereSetUnderHelm(t *testing.T) {
	options, c := inCluster(t)
	inFolder(t, echoChart+"-- app/templates/NOTES.txt --\n{{ .Release.Revision }} {{ .Release.IsUpgrade }}")
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := w.Write([]byte(`{"name": "shop", "version": 4, "config": {"db": {"size": 3}}}`))
	must(t, err)
	must(t, w.Close())
	c.Apply(fixture.Objects(fmt.Sprintf(`{apiVersion: v1, kind: Secret, type: helm.sh/release.v1, stringData: {release: %q},
  metadata: {namespace: %s, name: sh.helm.release.v1.shop.v4, labels: {owner: helm, name: shop, status: deployed}}}`,
		base64.StdEncoding.EncodeToString(zipped.Bytes()), options.Namespace))...)
	refused(t, "[db.size]", options, "app")
	options.Chart.ReuseValues = true
	b := load(t, options, "app")
	equal(t, field(t, b, "a", ".data.values")+" "+b.Notes, `{"db":{"size":3}} 5 true`+"\n")
}

func TestOperatorInACluster(t *testing.T) {
	options, c := inCluster(t)
	inFolder(t, operatorFiles(`required: [{name: needs.example.com, kind: Need, version: v1}]`)+"-- need.yaml --\n"+crd("Need"))
	refused(t, "error[missing-dependency] op/manifests/csv.yaml:12: requires Need.example.com in version v1", options, "op")
	b := load(t, options, "op", "need.yaml")
	for _, o := range b.Objects {
		if o.GetKind() != "APIService" { // With no server behind it, it would hold up the removal of namespaces.
			create(c, o.GetNamespace(), o)
		}
	}
	c.Await(sandboxtest.Ref("apps/v1", "Deployment", options.Namespace, "manager"), "{.status.readyReplicas}", "1")
	for _, name := range []string{"ValidatingWebhookConfiguration/check.example.com", "hooks.example.com"} {
		c.Delete(find(t, b, name).Unstructured)
	}
}
