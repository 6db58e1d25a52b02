package soak

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

// lifecycle is the life of one release.
type lifecycle struct {
	name   string
	stages []stage
}

type stage struct {
	name string
	// before, if set, is what other users do first.
	before func(*scene)
	run    func(run) (*plan.Result, error)
	// fails is set for a run that is meant to fail, and go back.
	fails bool
	// uncut, if set, matches writes that are no cut points, since another stage has their like.
	uncut *regexp.Regexp
}

func (st stage) endedWell(e ending) bool {
	if st.fails {
		return e.Outcome == plan.WentBack
	}
	return e.Outcome == plan.Done
}

func (st stage) prepare(s *scene) {
	if st.before != nil {
		st.before(s)
	}
}

func lifecycles() []lifecycle {
	return []lifecycle{operator(), takeover(), plain(), leaving(dunnage.OrphanInstances), leaving(dunnage.KeepInstances)}
}

// operator has a controller, finalizers, and webhooks that admit and convert.
func operator() lifecycle {
	parts := func(s *scene, version int) []object {
		// One kind of admission webhook is written like the other.
		return slices.DeleteFunc(s.Operator(fixture.Options{Version: version, Webhooks: true}), func(o object) bool {
			return o.GetKind() == "MutatingWebhookConfiguration"
		})
	}
	return lifecycle{"operator", []stage{
		{name: "install", run: func(r run) (*plan.Result, error) {
			return r.apply(parts(r.scene, 1), []object{r.Widget("own", fixture.V1alpha1, 1)})
		}},
		{name: "upgrade", before: addTeam, run: func(r run) (*plan.Result, error) {
			return r.apply(parts(r.scene, 2), []object{r.Widget("own", fixture.V1, 2)})
		}},
		{name: "rollback", run: rollBack},
		{name: "migration", run: func(r run) (*plan.Result, error) {
			next := parts(r.scene, 2)
			versions, _, _ := unstructured.NestedSlice(next[0].Object, "spec", "versions")
			r.check(unstructured.SetNestedSlice(next[0].Object, versions[1:], "spec", "versions"))
			return r.apply(next, []object{r.Widget("own", fixture.V1, 3)})
		}},
		{name: "delete", run: remove},
	}}
}

// leaving removes an operator that converts, and leaves running what its instances made under the version before.
func leaving(instances dunnage.Instances) lifecycle {
	install := func(s *scene, version int) {
		s.finish(stage{run: func(r run) (*plan.Result, error) {
			return r.apply(r.Operator(fixture.Options{Version: version}), []object{r.Widget("own", fixture.V1alpha1, 1)})
		}}, ending{Result: &plan.Result{}})
	}
	return lifecycle{string(instances), []stage{{name: "delete", uncut: regexp.MustCompile(` (secrets|leases|clusterrole|serviceaccounts)`),
		before: func(s *scene) {
			s.makeNamespace()
			install(s, 1)
			addTeam(s)
			install(s, 2)
		},
		run: func(r run) (*plan.Result, error) {
			r.options.Instances = instances
			return r.client.Delete(r.ctx, r.release, dunnage.DeleteOptions{Options: r.options, CRDs: true})
		}}}}
}

// addTeam has another team make a Widget, and set a field of the release's.
func addTeam(s *scene) {
	s.applyAs("team", "namespaces", s.yaml("{apiVersion: v1, kind: Namespace, metadata: {name: $-team}}")...)
	theirs := s.Widget("theirs", fixture.V1alpha1, 7)
	theirs.SetNamespace(s.Namespace + "-team")
	s.applyAs("team", "widgets", theirs)
	s.applyAs("team", "widgets", s.yaml("{apiVersion: $.example.com/v1alpha1, kind: Widget, metadata: {namespace: $, name: own, labels: {team: a}}}")...)
	s.kube.Await(theirs, "{.status.conditions[0].status}", "True")
}

// rollBack names a revision only if a rollback has succeeded already, since a second would undo the first.
func rollBack(r run) (*plan.Result, error) {
	direct, err := dunnage.New(r.sandbox.Config())
	r.check(err)
	history, err := direct.History(r.ctx, r.release)
	r.check(err)
	revision := 0
	if last := history[len(history)-1]; last.Operation == plan.OpRollback && last.State == plan.Succeeded {
		revision = last.Number
	}
	return r.client.Rollback(r.ctx, r.release, revision, r.options)
}

func remove(r run) (*plan.Result, error) {
	r.options.Instances = dunnage.DeleteInstances
	return r.client.Delete(r.ctx, r.release, dunnage.DeleteOptions{Options: r.options, CRDs: true})
}

// things returns a CRD with no controller. The last version is the storage version.
func (s *scene) things(properties string, versions ...string) []object {
	var list []string
	for _, name := range versions {
		list = append(list, "{name: "+name+", served: true, storage: false, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {"+properties+"}}}}}}")
	}
	list[len(list)-1] = strings.Replace(list[len(list)-1], "storage: false", "storage: true", 1)
	return s.yaml(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.$.example.com},
  spec: {group: $.example.com, scope: Namespaced, names: {kind: Thing, plural: things}, versions: [%s]}}`, strings.Join(list, ", "))
}

func (s *scene) thing(version, name, spec string) []object {
	return s.yaml("{apiVersion: $.example.com/%s, kind: Thing, metadata: {namespace: $, name: %s}, spec: {%s}}", version, name, spec)
}

func (s *scene) settings(name, data string) []object {
	return s.yaml("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: $, name: %s}, data: {%s}}", name, data)
}

func (s *scene) makeNamespace() {
	s.kube.Apply(sandboxtest.Ref("v1", "Namespace", "", s.Namespace))
}

const (
	sized    = "size: {type: integer}"
	coloured = sized + ", colour: {type: string}"
)

// takeover adopts what kubectl installed, with a loss that is accepted. Its upgrade takes another's field, and fails.
func takeover() lifecycle {
	return lifecycle{"takeover", []stage{
		{name: "adopt", before: installWithKubectl, run: func(r run) (*plan.Result, error) {
			r.options.Adopt, r.options.Allow = true, []plan.Permit{{Code: code.FieldInUse, Object: "things." + r.Group}}
			return r.apply(r.things(sized, "v1"), r.settings("settings", "a: new"))
		}},
		{name: "failure", fails: true,
			before: func(s *scene) { s.applyAs("team", "configmaps", s.settings("settings", "b: theirs")...) },
			run: func(r run) (*plan.Result, error) {
				return r.apply(r.things(sized+", weight: {type: integer}", "v1"), r.settings("settings", "a: newer, b: ours"), r.thing("v1", "added", "weight: 1"), r.yaml(failingHook))
			}},
		{name: "forget", run: func(r run) (*plan.Result, error) {
			return r.client.Forget(r.ctx, r.release, dunnage.ForgetOptions{Options: r.options})
		}},
	}}
}

const failingHook = `{apiVersion: batch/v1, kind: Job, metadata: {name: check, annotations: {helm.sh/hook: post-upgrade}},
  spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: check, image: dunnage-crash}]}}}}`

func installWithKubectl(s *scene) {
	s.makeNamespace()
	crd := s.things(coloured, "v1alpha1")
	crd[0].SetAnnotations(map[string]string{"example.com/installed-by": "hand"})
	s.applyAs(meta.KubectlManager, meta.CRDs().Resource, crd...)
	s.applyAs(meta.KubectlManager, "configmaps", s.settings("settings", "a: old, dropped: old")...)
	s.applyAs("team", "things", s.thing("v1alpha1", "theirs", "size: 7, colour: red")...)
}

// plain prunes, recreates an object that cannot be changed, and takes its own namespace with it.
func plain() lifecycle {
	service := func(s *scene, address string) []object {
		return s.yaml("{apiVersion: v1, kind: Service, metadata: {name: app}, spec: {%s ports: [{port: 80}]}}", address)
	}
	return lifecycle{"plain", []stage{
		{name: "install", run: func(r run) (*plan.Result, error) {
			return r.apply(r.settings("pruned", "a: b"), service(r.scene, ""))
		}},
		{name: "upgrade", run: func(r run) (*plan.Result, error) {
			r.options.Allow, r.options.BackupDir = []plan.Permit{{Code: code.ImmutableField, Object: "Service/" + r.Namespace + "/app"}}, r.TempDir()
			return r.apply(service(r.scene, "clusterIP: None,"))
		}},
		{name: "delete", run: remove},
	}}
}
