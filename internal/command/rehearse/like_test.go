package rehearse

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

// twins is a release in the shared sandbox, and another sandbox for its copy.
type twins struct {
	*testing.T
	*fixture.Fixture
	real, copied *sandboxtest.Client
	stage        *sandbox.Sandbox
}

func (w twins) objects(format string, args ...any) []*unstructured.Unstructured {
	return fixture.Objects(strings.NewReplacer("$NS", w.Namespace, "$GROUP", w.Group).Replace(fmt.Sprintf(format, args...)))
}

// crd has a version for each "name: properties". The last is the storage version.
func (w twins) crd(versions ...string) *unstructured.Unstructured {
	for i, v := range versions {
		name, properties, _ := strings.Cut(v, ": ")
		versions[i] = fmt.Sprintf(`{name: %s, served: true, storage: %t, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object,
  properties: {spec: {type: object, properties: {%s}}}}}}`, name, i == len(versions)-1, properties)
	}
	return w.objects(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.$GROUP},
  spec: {group: $GROUP, scope: Namespaced, names: {kind: Thing, plural: things}, versions: [%s]}}`, strings.Join(versions, ", "))[0]
}

func (w twins) thing(version, name, spec string) *unstructured.Unstructured {
	return w.objects(`{apiVersion: $GROUP/%s, kind: Thing, metadata: {name: %s, namespace: $NS}, spec: {%s}}`, version, name, spec)[0]
}

func (w twins) install(name string, objects ...*unstructured.Unstructured) {
	w.Helper()
	client, err := dunnage.New(sandboxtest.Config(w))
	if err != nil {
		w.Fatal(err)
	}
	b, _, _ := holding(objects...)(w.Context(), Target{})
	b.Memo = []byte(`{"values":"hunter2"}`)
	if result, err := client.Apply(w.Context(), plan.Release{Namespace: w.Namespace, Name: name}, b, dunnage.Options{}); err != nil {
		w.Fatal(err, result.Plan.Findings, result.Findings)
	}
}

// rehearse upgrades a copy of the release "shop", and calls copied before the upgrade.
func (w twins) rehearse(want verdict.Verdict, copied func(), objects ...*unstructured.Unstructured) plan.Findings {
	w.Helper()
	opts := Options{Release: plan.Release{Namespace: w.Namespace, Name: "shop"}, Bundle: holding(objects...), OnStep: func(s verdict.Step) {
		if s.Name == "upgrade" && s.Verdict == "" && copied != nil {
			copied()
		}
	}}
	var err error
	if opts.original, err = readOriginal(w.Context(), sandboxtest.Config(w), opts.Release); err != nil {
		w.Fatal(err)
	}
	result := rehearseIn(w.T, w.stage, opts)
	if result.Verdict != want || result.Steps[0].Verdict != verdict.Passed {
		w.Fatalf("the verdict is %s, want %s, after a copy that passes", result.Verdict, want)
	}
	return result.AllFindings()
}

func (w twins) finds(findings plan.Findings, c plan.Code, text string) {
	w.Helper()
	if !slices.ContainsFunc(findings, func(f plan.Finding) bool { return f.Code == c && strings.Contains(fmt.Sprint(f), text) }) {
		w.Errorf("want %s about %q", c, text)
	}
}

func TestTheCopyIsLikeTheCluster(t *testing.T) {
	const size, colour = "size: {type: integer}", "size: {type: integer}, colour: {type: string}"
	stage := sandboxtest.Start(t, sandbox.Options{Rehearsal: true, Run: sandboxtest.Runs()})
	for name, test := range map[string]func(twins){
		"a field that only an old stored version shows": func(w twins) {
			w.install("shop", w.crd("v1beta1: "+colour))
			w.real.Apply(w.thing("v1beta1", "old", "colour: red"))
			w.real.Apply(w.crd("v1beta1: "+colour, "v1: "+size), w.thing("v1", "new", "size: 1"))
			w.finds(w.rehearse(verdict.Failed, func() {
				w.copied.Await(w.crd("v1: "), "{.status.storedVersions}", `["v1beta1","v1"]`)
			}, w.crd("v1: "+size)), code.FieldInUse, "spec.colour")
		},
		"an object that today's schema would refuse": func(w twins) {
			w.install("shop", w.crd("v1: "+size))
			w.real.Apply(w.thing("v1", "small", "size: 1"))
			strict := w.crd("v1: size: {type: integer, minimum: 5}")
			w.real.Apply(strict)
			w.rehearse(verdict.Passed, func() { w.copied.Await(w.thing("v1", "small", ""), "{.spec.size}", "1") }, strict)
		},
		"neither a default nor the release's own field is a loss": func(w twins) {
			w.install("shop", w.crd("v1: "+colour+", mode: {type: string, default: fast}"), w.thing("v1", "own", "size: 1, colour: red"))
			w.real.Apply(w.thing("v1", "theirs", "size: 2"))
			w.rehearse(verdict.Passed, nil, w.crd("v1: "+size), w.thing("v1", "own", "size: 1"))
		},
		"another release's claim": func(w twins) {
			w.install("shop", w.crd("v1: "+colour))
			w.install("other", w.crd("v1: "+colour))
			w.finds(w.rehearse(verdict.Failed, nil, w.crd("v1: "+size+", weight: {type: integer}")), code.CRDConflict, "/other")
		},
		"a CRD of another tool that the new bundle brings": func(w twins) {
			settings := w.objects("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}")[0]
			w.real.Apply(w.crd("v1: "+size), w.thing("v1", "theirs", "size: 2"))
			w.install("shop", settings)
			w.finds(w.rehearse(verdict.Failed, nil, settings, w.crd("v1: "+colour)), code.NotOurs, "another tool")
		},
		"a kind registered at run time, and a real conversion": func(w twins) {
			w.install("shop", w.Operator(fixture.Options{Version: 1, Gadgets: true, Webhooks: true})...)
			w.real.Apply(w.Gadget("theirs"), w.Widget("theirs", fixture.V1alpha1, 2))
			w.real.Await(w.Gadget("theirs"), "{.status.conditions[0].status}", "True")
			w.rehearse(verdict.Passed, func() {
				w.copied.Await(w.Gadget("theirs"), "{.metadata.finalizers[0]}", w.Finalizer())
			}, w.Operator(fixture.Options{Version: 2, Gadgets: true, Webhooks: true})...)
		},
		"objects that would go with an owner that is pruned": func(w twins) {
			crd, settings := w.crd("v1: "+size), w.objects("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: $NS}}")[0]
			w.install("shop", crd, settings, w.thing("v1", "stays", "size: 1"))
			owned := func(name string, controller bool, owners ...*unstructured.Unstructured) *unstructured.Unstructured {
				thing := w.thing("v1", name, "size: 1")
				for _, owner := range owners {
					live, err := w.real.Get(owner)
					if err != nil {
						w.Fatal(err)
					}
					thing.SetOwnerReferences(append(thing.GetOwnerReferences(), metav1.OwnerReference{
						APIVersion: live.GetAPIVersion(), Kind: live.GetKind(), Name: live.GetName(), UID: live.GetUID(), Controller: &controller,
					}))
				}
				w.real.Apply(thing)
				return thing
			}
			owned("a-grandchild", false, owned("child", true, settings))
			owned("shared", false, settings, w.thing("v1", "stays", ""))
			var got []string
			for _, f := range w.rehearse(verdict.Failed, nil, crd, w.thing("v1", "stays", "size: 1")) {
				if f.Code == code.ObjectLost {
					got = append(got, f.Ref.Name+" "+string(f.Severity))
				}
			}
			if want := []string{"child warning", "a-grandchild error"}; !slices.Equal(got, want) {
				w.Errorf("got %q, want %q", got, want)
			}
		},
		"no value of a Secret": func(w twins) {
			const secret = "{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: $NS}, immutable: %t, stringData: {%s}}"
			old := w.objects(secret, true, "user: hunter2, password: hunter2")[0]
			old.SetAnnotations(map[string]string{
				"kubectl.kubernetes.io/last-applied-configuration": "hunter2", "kapp.k14s.io/original": "hunter2", "example.com/seed": "hunter2",
			})
			w.install("shop", old)
			next := w.objects(secret, false, "user: local")
			w.rehearse(verdict.Passed, func() {
				w.copied.Await(next[0], "{.data.user} {.data.password}", "bG9jYWw= e30=")
				client, _ := dunnage.New(w.stage.Config())
				previous, err := client.Previous(w.Context(), plan.Release{Namespace: w.Namespace, Name: "shop"})
				if err != nil {
					w.Fatal(err)
				}
				if stored := fmt.Sprint(string(previous.Bundle.Memo), previous.Bundle.Objects[0].Object); strings.Contains(stored, "hunter2") ||
					strings.Contains(stored, base64.StdEncoding.EncodeToString([]byte("hunter2"))) {
					w.Errorf("the copy's record has a value: %s", stored)
				}
			}, next...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			namespace := sandboxtest.Namespace(t)
			test(twins{t, fixture.New(namespace+".example.com", namespace), sandboxtest.NewClient(t, sandboxtest.Config(t)), sandboxtest.NewClient(t, stage.Config()), stage})
		})
	}
}

func TestTheOriginalCannotBeWritten(t *testing.T) {
	config := sandboxtest.Config(t)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return readOnly{next} })
	c, err := kube.New(config)
	if err != nil {
		t.Fatal(err)
	}
	if err := c.Core.CoreV1().Namespaces().Delete(t.Context(), sandboxtest.Namespace(t), metav1.DeleteOptions{}); err == nil || !strings.Contains(err.Error(), "only reads") {
		t.Errorf("got %v", err)
	}
}
