package rukpak_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
)

func olmUpgrades(s scene) {
	corpus := os.Getenv("DUNNAGE_CORPUS")
	if corpus == "" {
		s.t.Skip("DUNNAGE_CORPUS is not set")
	}
	published := func(version string) string {
		var files string
		for _, name := range []string{"crds.yaml", "olm.yaml"} {
			text, err := os.ReadFile(filepath.Join(corpus, "olm-"+version, "bundle", name))
			must(s.t, err)
			files += fmt.Sprintf("-- manifests/%s --\n%s\n", name, text)
		}
		return s.image("olm-plain-bundle:olm-"+version+"-combined", files)
	}
	bd := s.deploy("olm-v0.20.0", plain, published("v0.20.0"))
	s.reaches(bd, succeeded)
	s.has(sandboxtest.Ref("operators.coreos.com/v1alpha1", "ClusterServiceVersion", "olm", "packageserver"), "0.20.0", "spec", "version")
	catalogs := crdRef("catalogsources.operators.coreos.com")
	before := s.has(catalogs, "sourceType", "spec")
	lacks(s.t, fmt.Sprint(before.Object["spec"]), "extractContent")

	s.reaches(s.deploy("olm-v0.20.0", plain, published("v0.46.0")), succeeded)
	s.has(s.has(catalogs, "extractContent", "spec"), string(before.GetUID()), "metadata", "uid")
}

func workload(name, image string) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: main, image: %[2]s}]}}
`, name, image)
}

func brokenImageGoesBack(s scene) {
	const group = "broken.example.com"
	version := func(tag, image string, fields ...string) string {
		return s.image("broken:"+tag, "-- manifests/crd.yaml --\n"+thingCRD(group, fields...)+"-- manifests/workload.yaml --\n"+workload("broken", image)+
			"-- manifests/thing.yaml --\n{apiVersion: "+group+"/v1, kind: Thing, metadata: {name: one}, spec: {size: s}}\n")
	}
	deployment, good, broken := sandboxtest.Ref("apps/v1", "Deployment", system, "broken"), version("1", "example.com/good", "size"), version("2", "example.com/dunnage-crash", "size", "colour")
	bd := s.deploy("broken.v1", plain, broken)
	s.reaches(bd, "True UnpackSuccessful, False InstallFailed")
	s.AwaitGone(crdRef("things." + group))

	s.reaches(s.deploy("broken.v1", plain, good), succeeded)
	active, _, _ := unstructured.NestedString(s.has(bd, "broken.v1-", "status", "activeBundle").Object, "status", "activeBundle")
	contains(s.t, s.reaches(s.deploy("broken.v1", plain, broken), "True UnpackSuccessful, False UpgradeFailed"), "keeps crashing")
	s.has(deployment, "example.com/good", "spec")
	lacks(s.t, fmt.Sprint(s.has(crdRef("things."+group), "size", "spec").Object["spec"]), "colour")
	s.has(bd, active, "status", "activeBundle")
	s.has(bd, "retryAt", "metadata", "annotations", "dunnage.dev/failure")
	contains(s.t, s.dunnage("history", "broken.v1", "-n", system), "broken:2")

	s.reaches(s.deploy("broken.v1", plain, version("3", "example.com/better", "size", "colour")), succeeded)
	live := s.has(bd, "broken.v1-", "status", "activeBundle")
	lacks(s.t, fmt.Sprint(live.GetAnnotations(), live.Object["status"]), "failure")
	lacks(s.t, fmt.Sprint(live.Object["status"]), active)

	s.apply("{apiVersion: " + group + "/v1, kind: Thing, metadata: {name: one}, spec: {size: edited}}")
	s.Await(sandboxtest.Ref(group+"/v1", "Thing", "", "one"), "{.spec.size}", "s")
}

func chartCRDsUpgrade(s scene) {
	const group = "chart.example.com"
	version := func(number string, fields ...string) string {
		return s.image("chart:"+number, "-- app/Chart.yaml --\n{apiVersion: v2, name: app, version: "+number+"}\n-- app/crds/things.yaml --\n"+thingCRD(group, fields...)+
			"-- app/templates/thing.yaml --\napiVersion: "+group+"/v1\nkind: Thing\nmetadata: {name: {{ .Release.Name }}}\nspec: {{ toJson .Values }}\n")
	}
	thing := sandboxtest.Ref(group+"/v1", "Thing", "", "chart")
	s.reaches(s.deploy("chart", helm, version("1.0.0", "size"), `config: {values: "size: small"}`), succeeded)
	s.has(thing, "map[size:small]", "spec")
	s.reaches(s.deploy("chart", helm, version("2.0.0", "size", "colour"), `config: {values: "colour: red"}`), succeeded)
	s.has(thing, "map[colour:red]", "spec")

	s.apply("{apiVersion: " + group + "/v1, kind: Thing, metadata: {name: theirs}, spec: {size: large}}")
	narrow := version("3.0.0", "colour")
	withMessage := s.reaches(s.deploy("chart", helm, narrow, `config: {values: "colour: red"}`), "True UnpackSuccessful, False UpgradeFailed")
	allow := "[{code: field-in-use, object: things." + group + "}]"
	contains(s.t, withMessage, "spec.config.allow: "+allow)
	s.has(sandboxtest.Ref(group+"/v1", "Thing", "", "theirs"), "large", "spec")
	s.reaches(s.deploy("chart", helm, narrow, `config: {values: "colour: red", allow: `+allow+`}`), succeeded)
}

func registryClass(s scene) {
	published := func(name, annotations string) string {
		return s.image(name+":1", `-- metadata/annotations.yaml --
annotations:
  operators.operatorframework.io.bundle.mediatype.v1: registry+v1
  operators.operatorframework.io.bundle.package.v1: `+name+`
-- manifests/crd.yaml --
`+thingCRD(name+".example.com", "size")+`-- manifests/settings.yaml --
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}
-- manifests/csv.yaml --
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata: {name: op.v1.0.0, annotations: {`+annotations+`}}
spec:
  installModes: [{type: AllNamespaces, supported: true}]
  install:
    strategy: deployment
    spec:
      permissions: [{serviceAccountName: manager, rules: [{apiGroups: [""], resources: [configmaps], verbs: [get]}]}]
      deployments:
      - name: manager
        spec:
          selector: {matchLabels: {app: op}}
          template: {metadata: {labels: {app: op}}, spec: {serviceAccountName: manager, containers: [{name: manager, image: example.com/op}]}}
`)
	}
	for name, c := range map[string]struct{ annotations, namespace string }{
		"modest":     {"", "modest-system"},
		"particular": {"operatorframework.io/suggested-namespace: suggested", "suggested"},
	} {
		bd := s.deploy(name, registry, published(name, c.annotations))
		s.reaches(bd, succeeded)
		s.has(sandboxtest.Ref("apps/v1", "Deployment", c.namespace, "manager"), "1", "status", "readyReplicas")
		s.has(sandboxtest.Ref("v1", "ConfigMap", c.namespace, "settings"), "settings", "metadata", "name")
		s.Delete(bd)
		s.AwaitGone(sandboxtest.Ref("v1", "Namespace", "", c.namespace))
	}
}

func otherClassIsLeftAlone(s scene) {
	source := s.image("moved:1", "-- manifests/a.yaml --\n"+configMap("moved", "a"))
	other := s.deploy("other", "someone-elses", source)
	created, err := s.Get(other)
	must(s.t, err)
	moved := s.deploy("moved", plain, source)
	s.reaches(moved, succeeded) // The controller has seen the earlier one by now.
	if live := s.has(other, created.GetResourceVersion(), "metadata", "resourceVersion"); len(live.GetFinalizers()) > 0 || live.Object["status"] != nil {
		s.t.Errorf("it was touched: %v", live)
	}
	s.Delete(s.deploy("moved", "someone-elses", source))
	s.has(configMapRef("moved"), "a", "data", "value")
}

func foregroundDeletion(s scene) {
	f := fixture.New("foreground.example.com", "foreground")
	own, theirs := f.Widget("own", fixture.V1alpha1, 1), f.Widget("theirs", fixture.V1alpha1, 1)
	theirs.SetNamespace("default")
	objects := append(f.Operator(fixture.Options{}), own, sandboxtest.Ref("v1", "Namespace", "", f.Namespace))
	source := s.image("operator:1", "-- manifests/all.yaml --\n"+string(fixture.YAML(objects...)))
	bd := s.deploy("operator", plain, source, "config: {deletion: {crds: true}}")
	s.reaches(bd, succeeded)
	s.Apply(theirs)
	s.Await(theirs, "{.metadata.finalizers[0]}", f.Finalizer())

	s.deleteInForeground(bd)
	s.Await(bd, "{.metadata.finalizers}", `["dunnage.dev/remove"]`) // The garbage collector has done all that it will.
	contains(s.t, s.reaches(bd, "True UnpackSuccessful, Unknown DeletionBlocked"), "spec.config.deletion.instances: Delete")
	for _, object := range append(objects, theirs) {
		if live, err := s.Get(object); err != nil || live.GetDeletionTimestamp() != nil {
			s.t.Errorf("%s %s is going: %v", object.GetKind(), object.GetName(), err)
		}
	}

	s.deploy("operator", plain, source, "config: {deletion: {crds: true, instance: Keep}}")
	contains(s.t, s.reaches(bd, "True UnpackSuccessful, Unknown DeletionBlocked"), `unknown field "deletion.instance"`)
	s.deploy("operator", plain, source, "config: {deletion: {crds: true, instances: Delete}}")
	s.AwaitGone(bd)
	s.AwaitGone(crdRef(f.WidgetCRDName()))
	if !f.CleanedUp(s.t.Context(), s.config, "own") || !f.CleanedUp(s.t.Context(), s.config, "theirs") {
		s.t.Error("an instance went without its clean-up")
	}
	contains(s.t, s.dunnage("backup", "list", "-n", system), "operator")
}

func takesOverFromRukpak(s scene) {
	const group = "legacy.example.com"
	source := s.image("legacy:1", "-- manifests/crd.yaml --\n"+thingCRD(group, "size"))
	bd, err := s.Get(s.deploy("legacy", "someone-elses", source))
	must(s.t, err)
	crd, theirs := fixture.Objects(thingCRD(group, "size"))[0], sandboxtest.Ref(group+"/v1", "Thing", "", "theirs")
	crd.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(bd, bd.GroupVersionKind())})
	s.Apply(crd, theirs)

	s.reaches(s.deploy("legacy", plain, source, "config: {adopt: true}"), succeeded)
	lacks(s.t, fmt.Sprint(s.has(crd, group, "spec", "group").GetOwnerReferences()), "legacy")
	s.deleteInForeground(bd)
	s.AwaitGone(bd)
	s.has(theirs, "theirs", "metadata", "name")
}

func orphaningDeletion(s scene) {
	source := s.image("orphaned:1", "-- manifests/a.yaml --\n"+configMap("orphaned", "a"))
	bd := s.deploy("orphaned", plain, source)
	s.reaches(bd, succeeded)
	contains(s.t, fmt.Sprint(s.deleteWith(bd, metav1.DeletePropagationOrphan)), "set spec.config.deletion.policy to Keep")
	s.deploy("orphaned", plain, source, "config: {deletion: {policy: Forget}}")
	must(s.t, s.deleteWith(bd, metav1.DeletePropagationOrphan))
	s.AwaitGone(bd)
	s.has(configMapRef("orphaned"), "a", "data", "value")
}

func suspension(s scene) {
	version := func(value string) string {
		return s.image("paused:"+value, "-- manifests/a.yaml --\n"+configMap("paused", value))
	}
	s.reaches(s.deploy("paused", plain, version("a")), succeeded)
	s.reaches(s.deploy("paused", plain, version("b")), succeeded)
	s.reaches(s.deploy("paused", plain, version("b"), "config: {suspend: true}"), "True UnpackSuccessful, Unknown Suspended")
	s.dunnage("rollback", "paused", "-n", system, "--yes")
	s.has(configMapRef("paused"), "a", "data", "value")
}

func longName(s scene) {
	bd := s.deploy(strings.Repeat("a", 54), plain, s.image("long:1", "-- manifests/a.yaml --\n"+configMap("long", "a")))
	contains(s.t, s.reaches(bd, " , False ReconcileFailed"), "at most 53")
	s.Delete(bd)
}
