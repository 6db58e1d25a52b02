package meta_test

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

type annotations = map[string]string

func annotated(ref bundle.Ref, with annotations) bundle.Object {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(ref.GroupKind().WithVersion("v1"))
	object.SetAnnotations(with)
	return bundle.Object{Unstructured: object}
}

func TestHintsOf(t *testing.T) {
	job, crd := bundle.Ref{Group: "batch", Kind: "Job"}, meta.CRDRef("")
	for name, c := range map[string]struct {
		ref  bundle.Ref
		with annotations
		want meta.Hints
	}{
		"none":   {job, nil, meta.Hints{}},
		"a wave": {job, annotations{"argocd.argoproj.io/sync-wave": " -2 "}, meta.Hints{Wave: -2}},
		"dependencies": {job, annotations{"config.kubernetes.io/depends-on": "/namespaces/shop/Secret/tls, example.com/Widget/a,"},
			meta.Hints{DependsOn: []bundle.Ref{{Kind: "Secret", Namespace: "shop", Name: "tls"}, {Group: "example.com", Kind: "Widget", Name: "a"}}}},
		"a hook": {job, annotations{"helm.sh/hook": "Pre-Install, post-upgrade", "helm.sh/hook-weight": "-5"},
			meta.Hints{Hook: &meta.Hook{Phases: []string{"pre-install", "post-upgrade"}, Weight: -5}}},
		"a hook with policies and a bad weight": {job, annotations{"helm.sh/hook": "pre-delete", "helm.sh/hook-weight": "x", "helm.sh/hook-delete-policy": "hook-succeeded,hook-failed"},
			meta.Hints{Hook: &meta.Hook{Phases: []string{"pre-delete"}, DeleteOnSuccess: true, DeleteOnFailure: true}}},
		"a CRD is never a hook": {crd, annotations{"helm.sh/hook": "pre-install"}, meta.Hints{}},
		"a seed":                {crd, annotations{meta.PolicyKey: "seed"}, meta.Hints{Seed: true}},
	} {
		if got, err := meta.HintsOf(annotated(c.ref, c.with)); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, c.want)
		}
	}
	for _, c := range []struct {
		ref        bundle.Ref
		key, value string
	}{
		{job, "argocd.argoproj.io/sync-wave", "1.5"},
		{job, "config.kubernetes.io/depends-on", "Secret/tls"},
		{job, "config.kubernetes.io/depends-on", "/namespace/shop/Secret/tls"},
		{job, meta.PolicyKey, "seed"},
		{crd, meta.PolicyKey, "keep"},
		{job, meta.ReadyKey, "1 +"},
		{crd, meta.FailedKey, "true"},
	} {
		var bad *meta.HintError
		if _, err := meta.HintsOf(annotated(c.ref, annotations{c.key: c.value})); !errors.As(err, &bad) || bad.Key != c.key {
			t.Errorf("%s: %s on a %s: got %v", c.key, c.value, c.ref.Kind, err)
		}
	}
}

func TestIgnored(t *testing.T) {
	got := meta.Ignored(annotated(bundle.Ref{}, annotations{meta.IgnoreKey: "spec.replicas, metadata.annotations[example.com/a.b],spec.containers[main].image"}))
	if want := [][]string{{"spec", "replicas"}, {"metadata", "annotations", "example.com/a.b"}, {"spec", "containers", "main", "image"}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestEachReleaseHasItsOwnValidClaim(t *testing.T) {
	releases := []plan.Release{{Namespace: "a", Name: "b-c"}, {Namespace: "a-b", Name: "c"}, {Namespace: strings.Repeat("n", 63), Name: strings.Repeat("r", 53)}}
	with := annotations{"example.com/other": "not/a-claim"}
	for _, release := range releases {
		if problems := validation.IsQualifiedName(meta.ClaimKey(release)); len(problems) > 0 {
			t.Errorf("%s: %v", release, problems)
		}
		with[meta.ClaimKey(release)] = release.String()
	}
	got := meta.Claims(annotated(meta.CRDRef(""), with))
	if slices.SortFunc(got, func(a, b plan.Release) int { return strings.Compare(a.Namespace, b.Namespace) }); !slices.Equal(got, releases) {
		t.Errorf("got %v", got)
	}
}

func TestLabelsNameTheReleaseExceptOnACRD(t *testing.T) {
	release := plan.Release{Namespace: "shop", Name: "app"}
	for _, ref := range []bundle.Ref{{Kind: "Secret"}, meta.CRDRef("")} {
		object := annotated(ref, nil)
		object.SetLabels(meta.Labels(release, ref))
		if owner, ok := meta.ReleaseOf(object); ok != (owner == release) || ok == meta.IsCRD(ref) || meta.Managed(object) != meta.IsCRD(ref) {
			t.Errorf("a %s with the labels %v has the owner %v, %v", ref.Kind, object.GetLabels(), owner, ok)
		}
	}
}

func TestReportsReady(t *testing.T) {
	for path, want := range map[string]bool{
		`.status.conditions[?(@.type=="Ready")].status`:      true,
		`.status.conditions[?(@.type == 'Ready')].message`:   true,
		`.status.conditions[?(@.type=="ReadyToRun")].status`: false,
		`.status.ready`: false,
	} {
		crd := &meta.CRD{Spec: apiextensionsv1.CustomResourceDefinitionSpec{Versions: []apiextensionsv1.CustomResourceDefinitionVersion{
			{Name: "v1"}, {Name: "v2", AdditionalPrinterColumns: []apiextensionsv1.CustomResourceColumnDefinition{{JSONPath: path}}}}}}
		if meta.ReportsReady(crd, "v2") != want || meta.ReportsReady(crd, "v1") || meta.ReportsReady(nil, "v2") {
			t.Errorf("%s: want %v, for v2 alone", path, want)
		}
	}
}

func TestAKindIsToldByItsGroupToo(t *testing.T) {
	for _, c := range []struct{ group, kind, want string }{
		{"apps", "Deployment", "workload awaited"},
		{"batch", "CronJob", "workload"},
		{"", "Namespace", "data cluster"},
		{"", "PersistentVolumeClaim", "data"},
		{meta.Extensions, "CustomResourceDefinition", "awaited data cluster"},
		{meta.Aggregation, "APIService", "awaited cluster"},
		{"example.com", "Deployment", "instance"},
		{"example.com", "Namespace", "instance"},
		{"gateway.networking.k8s.io", "Gateway", "instance"},
	} {
		ref := bundle.Ref{Group: c.group, Kind: c.kind}
		var got []string
		for i, is := range []func(bundle.Ref) bool{meta.IsWorkload, meta.HasReadiness, meta.ContainsData, meta.ClusterScoped, meta.IsCustomResource} {
			if is(ref) {
				got = append(got, []string{"workload", "awaited", "data", "cluster", "instance"}[i])
			}
		}
		if fmt.Sprint(got) != "["+c.want+"]" {
			t.Errorf("%s: got %v, want %s", ref.GroupKind(), got, c.want)
		}
	}
}
