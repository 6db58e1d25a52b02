package effects_test

import (
	"fmt"
	"strings"
	"testing"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/effects"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/rbac"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func TestWhatHappensToPods(t *testing.T) {
	workload := func(kind, spec, image string) string {
		return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: a}, spec: {%s template: {spec: {containers: [{name: c, image: %s}]}}}}`, kind, spec, image)
	}
	const database = `{apiVersion: example.com/v1, kind: Database, metadata: {name: a}, spec: {%s}}`
	for _, c := range []struct{ before, after, want string }{
		{workload("Deployment", "", "a"), workload("Deployment", "", "b"), "restart [{c a b}]"},
		{workload("Deployment", "", "a"), workload("Deployment", "minReadySeconds: 5,", "a"), ""},
		{workload("Deployment", "replicas: 2,", "a"), workload("Deployment", "replicas: 0,", "b"), "scale [{c a b}]"},
		{workload("DaemonSet", "", "a"), workload("DaemonSet", "updateStrategy: {type: OnDelete},", "b"), "later [{c a b}]"},
		{fmt.Sprintf(database, "image: {tag: a}"), fmt.Sprintf(database, "image: {tag: b}"), "operator [{spec.image.tag a b}]"},
		{fmt.Sprintf(database, "steps: [{name: a, image: a}]"), fmt.Sprintf(database, "steps: [{name: a, image: a}, {name: b, image: b}]"),
			"operator [{spec.steps[b].image  b}]"},
		{fmt.Sprintf(database, "steps: [{image: a}, {image: b}]"), fmt.Sprintf(database, "steps: [{image: c}, {image: a}]"),
			"operator [{spec.steps[0].image  c} {spec.steps[1].image b }]"},
		{fmt.Sprintf(database, "size: 1"), fmt.Sprintf(database, "size: 2"), ""},
	} {
		o := effects.Object{Action: plan.Update, Before: fixture.Objects(c.before)[0], After: fixture.Objects(c.after)[0]}
		o.Ref, o.Changes = bundle.Object{Unstructured: o.After}.Ref(), fields.Show(fields.Diff(o.Before, o.After), nil)
		got := ""
		for _, rollout := range effects.Of([]effects.Object{o}, rbac.Cluster{}, nil).Workloads {
			got += fmt.Sprintf("%s %v", rollout.Effect, rollout.Images)
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", c.after, got, c.want)
		}
	}
}

func TestTheImagesOfANewCustomResourceAreListed(t *testing.T) {
	task := fixture.Objects(`{apiVersion: example.com/v1, kind: Task, metadata: {name: a},
  spec: {version: "1", steps: [{image: "shop/migrate:2"}, {image: "shop/load:Zq7-a81Kd02", password: Zq7-a81Kd02}]}}`)[0]
	for _, action := range []plan.Action{plan.Create, plan.RunHook} {
		o := effects.Object{Ref: bundle.Object{Unstructured: task}.Ref(), Action: action, After: task}
		got := fmt.Sprint(effects.Of([]effects.Object{o}, rbac.Cluster{}, redact.New(task)).Workloads)
		if !strings.Contains(got, "[{spec.steps[0].image  shop/migrate:2} {spec.steps[1].image  shop/load:(hidden)}]") {
			t.Errorf("%s: got %s", action, got)
		}
	}
}

func TestASecretIsHiddenInAGrant(t *testing.T) {
	secrets := redact.New(fixture.Objects(`{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: Zq7-a81Kd02}}`)...)
	var objects []effects.Object
	for _, manifest := range []string{
		`kind: ClusterRole, rules: [{apiGroups: [""], resources: [pods], resourceNames: [Zq7-a81Kd02], verbs: [get]}]`,
		`kind: ClusterRoleBinding, roleRef: {kind: ClusterRole, name: a}, subjects: [{kind: User, name: Zq7-a81Kd02}]`,
	} {
		after := fixture.Objects("{apiVersion: rbac.authorization.k8s.io/v1, metadata: {name: a}, " + manifest + "}")[0]
		objects = append(objects, effects.Object{Ref: bundle.Object{Unstructured: after}.Ref(), Action: plan.Create, After: after})
	}
	got := fmt.Sprint(effects.Of(objects, rbac.Cluster{}, secrets).Permissions)
	if strings.Count(got, redact.Hidden) != 2 || strings.Contains(got, "Zq7") {
		t.Error(got)
	}
}
