package kube_test

import (
	"errors"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

func TestGetTellsNotServedFromAbsent(t *testing.T) {
	c := connect(t, sandboxtest.Config(t))
	for _, namespace := range []string{"default", "absent"} {
		if object, err := c.Get(t.Context(), meta.Core("configmaps"), namespace, "absent"); object != nil || err != nil {
			t.Errorf("in namespace %s: got %v, %v", namespace, object, err)
		}
	}
	for _, resource := range []schema.GroupVersionResource{
		meta.Core("gadgets"),
		{Group: "apps", Version: "v9", Resource: "deployments"},
		{Group: "apps", Version: "v1", Resource: "gadgets"},
		{Group: "example.com", Version: "v1", Resource: "gadgets"},
	} {
		_, err := c.Get(t.Context(), resource, "default", "absent")
		if !kube.NotServed(err) || apierrors.IsNotFound(err) || kube.IgnoreNotServed(err) != nil {
			t.Errorf("%s: got %v", resource, err)
		}
	}
}

func TestPagesGoOnAfterAnExpiredToken(t *testing.T) {
	expired := apierrors.NewResourceExpired("the provided continue parameter is too old")
	expired.ErrStatus.Continue = "renewed"
	var pages []int
	err := kube.Pages(t.Context(), kube.Selection{}, func(options metav1.ListOptions) (int, string, error) {
		switch options.Continue {
		case "":
			return 1, "old", nil
		case "old":
			return 0, "", expired
		}
		return 2, "", nil
	}, func(page int) error {
		pages = append(pages, page)
		return nil
	})
	if err != nil || !slices.Equal(pages, []int{1, 2}) {
		t.Errorf("got pages %v, %v", pages, err)
	}
}

func TestRefusalsOfTheServer(t *testing.T) {
	namespace := sandboxtest.Namespace(t)
	c := connect(t, sandboxtest.Config(t))
	apply := func(write kube.Write, field string, value any) error {
		object := sandboxtest.Ref("v1", "ConfigMap", namespace, "a")
		object.Object[field] = value
		_, err := c.Apply(t.Context(), meta.Core("configmaps"), object, write)
		return err
	}
	first := kube.Write{Manager: "first"}

	err := apply(first, "colour", "red")
	want := []kube.FieldProblem{{Field: "colour", Message: "unknown field", Unknown: true}}
	if !slices.Equal(kube.FieldProblems(err), want) || !kube.Unmergeable(err) || !kube.Rejected(err) {
		t.Errorf("an unknown field: got %+v from %v", kube.FieldProblems(err), err)
	}

	err = errors.Join(
		apply(first, "data", map[string]any{"key": "1"}),
		apply(kube.Write{Manager: "second", Unforced: true}, "data", map[string]any{"key": "2"}),
	)
	if !kube.ConflictsWith(err, `"first"`) || kube.ConflictsWith(err, `"second"`) {
		t.Errorf("a conflict of field managers: got %v", err)
	}

	config := *sandboxtest.Config(t)
	config.Impersonate.UserName = "nobody"
	_, err = connect(t, &config).Get(t.Context(), meta.Core("configmaps"), namespace, "a")
	if !kube.ForbiddenByRBAC(err) || kube.Inadmissible(err) {
		t.Errorf("a missing permission: got %v", err)
	}
}
