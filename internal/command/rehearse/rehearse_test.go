package rehearse

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

// careless names a Job's image and its program: a data migration that does
// harm that no plan can foresee. Its arguments are a group, a namespace, and a
// merge patch for the Widget "theirs" or the word "delete".
const careless = "careless-migration"

func TestMain(m *testing.M) {
	if len(os.Args) == 5 && os.Args[1] == careless {
		if err := migrateCarelessly(fixture.New(os.Args[2], os.Args[3]), os.Args[4]); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	sandboxtest.Main(m)
}

func migrateCarelessly(f *fixture.Fixture, harm string) error {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	widgets := dynamic.NewForConfigOrDie(config).Resource(f.Widgets(fixture.V1alpha1)).Namespace(f.Namespace)
	if harm == "delete" {
		return widgets.Delete(context.Background(), "theirs", metav1.DeleteOptions{})
	}
	_, err = widgets.Patch(context.Background(), "theirs", types.MergePatchType, []byte(harm), metav1.PatchOptions{})
	return err
}

func migration(f *fixture.Fixture, harm string) []*unstructured.Unstructured {
	return fixture.Objects(fmt.Sprintf(`
apiVersion: batch/v1
kind: Job
metadata: {name: migration}
spec:
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: %s
      containers: [{name: migration, image: %s, args: [%q, %q, %q]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: migration}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: %[1]s, namespace: %[4]q}]`, fixture.Name, careless, f.Group, f.Namespace, harm))
}

func holding(objects ...*unstructured.Unstructured) Loader {
	return func(context.Context, Target) (*bundle.Bundle, plan.Findings, error) {
		b := &bundle.Bundle{}
		for _, o := range objects {
			b.Objects = append(b.Objects, bundle.Object{Unstructured: o.DeepCopy()})
		}
		return b, nil, nil
	}
}

// rehearseIn rehearses in a sandbox that outlives the rehearsal.
func rehearseIn(t *testing.T, s *sandbox.Sandbox, opts Options) *verdict.Report {
	t.Helper()
	opts.Timeout, opts.Settle = 2*time.Minute, max(opts.Settle, 400*time.Millisecond)
	result, err := RunIn(t.Context(), s, opts)
	t.Log("\n" + report.Text(report.Rehearsal{Report: result}, report.Style{}))
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func idle(f *fixture.Fixture, version int) []*unstructured.Unstructured {
	return f.Operator(fixture.Options{Version: version, Image: fmt.Sprint("example.com/idle:", version)})
}

// withoutColour is version 1 of the bundle, less a field of its schema.
func withoutColour(f *fixture.Fixture) []*unstructured.Unstructured {
	return fixture.Objects(strings.Replace(string(fixture.YAML(idle(f, 1)...)), "colour:", "weight:", 1))
}

func TestEachCheckCanFail(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	s := sandboxtest.Start(t, sandbox.Options{Rehearsal: true,
		Run: append(sandboxtest.Runs(), sandbox.Run{Image: careless, Command: []string{self, careless}})})
	upgrade := func(f *fixture.Fixture, from, to []*unstructured.Unstructured) Options {
		return Options{From: holding(from...), Bundle: holding(to...), With: holding(f.Widget("theirs", fixture.V1alpha1, 2))}
	}
	harming := func(harm string) func(*fixture.Fixture) Options {
		return func(f *fixture.Fixture) Options {
			return upgrade(f, idle(f, 1), append(idle(f, 1), migration(f, harm)...))
		}
	}
	settings := func(name, mode string) *unstructured.Unstructured {
		return fixture.Objects(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {mode: %q}}", name, mode))[0]
	}

	for i, c := range []struct {
		name    string
		options func(*fixture.Fixture) Options
		verdict verdict.Verdict
		// The step has a finding with this code, and a detail that holds this text.
		step   string
		code   plan.Code
		detail string
	}{
		{"a real conversion loses nothing", func(f *fixture.Fixture) Options {
			return upgrade(f, f.Operator(fixture.Options{Version: 1}), f.Operator(fixture.Options{Version: 2}))
		}, verdict.Passed, "", "", ""},
		{"values that a conversion moves cannot be compared", func(f *fixture.Fixture) Options {
			// The first version in the CRD is v1alpha1.
			retired := strings.Replace(string(fixture.YAML(f.Operator(fixture.Options{Version: 2})...)), "served: true", "served: false", 1)
			return upgrade(f, f.Operator(fixture.Options{Version: 1}), fixture.Objects(retired))
		}, verdict.Unchecked, "upgrade", code.NotCompared, "spec.size"},
		{"a migration drops a field", harming(`{"spec":{"colour":null}}`), verdict.Failed, "upgrade", code.FieldLost, "spec.colour"},
		{"a migration overwrites a value", harming(`{"spec":{"size":9}}`), verdict.Failed, "upgrade", code.FieldLost, "spec.size"},
		{"a migration deletes an object", harming("delete"), verdict.Failed, "upgrade", code.ObjectLost, ""},
		{"the schema drops a field", func(f *fixture.Fixture) Options {
			return upgrade(f, idle(f, 1), withoutColour(f))
		}, verdict.Failed, "upgrade", code.FieldInUse, ""},
		{"a loss that is allowed is still reported", func(f *fixture.Fixture) Options {
			opts := upgrade(f, idle(f, 1), withoutColour(f))
			opts.Allow = []plan.Permit{{Code: code.FieldInUse, Object: f.WidgetCRDName()}}
			return opts
		}, verdict.Passed, "upgrade", code.FieldLost, "spec.colour"},
		{"the objects do not fit the old version", func(f *fixture.Fixture) Options {
			return upgrade(f, withoutColour(f), idle(f, 1))
		}, verdict.Failed, "create objects", code.NotCreated, ""},
		{"the bundle differs each time", func(*fixture.Fixture) Options {
			loads := 0
			return Options{Bundle: func(ctx context.Context, target Target) (*bundle.Bundle, plan.Findings, error) {
				loads++
				return holding(settings("settings", fmt.Sprint(loads)))(ctx, target)
			}}
		}, verdict.Failed, "apply again", code.NotRepeatable, "settings: data.mode: "},
		{"something makes a copy of an object", func(f *fixture.Fixture) Options {
			return Options{Bundle: holding(settings("settings", "slow")), OnStep: func(step verdict.Step) {
				if step.Name == "delete" && step.Verdict == "" {
					client := sandboxtest.NewClient(t, s.Config())
					original := client.Await(sandboxtest.Ref("v1", "ConfigMap", f.Namespace, "settings"), "{.data.mode}", "slow")
					copied := sandboxtest.Ref("v1", "ConfigMap", "default", "copy")
					copied.SetLabels(original.GetLabels())
					client.Apply(copied)
				}
			}}
		}, verdict.Failed, "delete", code.LeftBehind, ""},
		// This comes last, as the sandbox's report keeps the conversion.
		{"a simulated conversion proves nothing", func(f *fixture.Fixture) Options {
			return upgrade(f, idle(f, 1), idle(f, 2))
		}, verdict.Unchecked, "roll back", code.StandInConversion, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := fixture.New(fmt.Sprintf("case%d.example.com", i), fmt.Sprint("case", i))
			opts := c.options(f)
			opts.Release = plan.Release{Namespace: f.Namespace, Name: "shop"}
			result := rehearseIn(t, s, opts)
			if result.Verdict != c.verdict {
				t.Fatalf("the verdict is %s, want %s", result.Verdict, c.verdict)
			}
			if c.step == "" {
				return
			}
			at := slices.IndexFunc(result.Steps, func(s verdict.Step) bool { return s.Name == c.step })
			found := verdict.Report{Steps: result.Steps[:at+1]}
			if result.Steps[at].Verdict != c.verdict || !slices.ContainsFunc(found.AllFindings(), func(f plan.Finding) bool {
				return f.Code == c.code && strings.Contains(strings.Join(f.Details, "\n"), c.detail)
			}) {
				t.Errorf("want %q %s, with %s about %q", c.step, c.verdict, c.code, c.detail)
			}
		})
	}
}
