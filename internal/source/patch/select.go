package patch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/kustomize/kyaml/resid"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// scope is the objects that some patches may change.
type scope struct {
	objects []*Object
	// namespace is that of the objects that have none.
	namespace string
	// clusterScoped are the kinds that the CRDs among the objects define without namespaces.
	clusterScoped sets.Set[schema.GroupKind]
}

func newScope(objects []*Object, namespace string) scope {
	s := scope{objects: objects, namespace: namespace, clusterScoped: sets.New[schema.GroupKind]()}
	for _, o := range objects {
		text := func(path ...string) string {
			value, _, _ := unstructured.NestedString(o.Object.Object, path...)
			return value
		}
		if meta.IsCRD(o.Ref()) && text("spec", "scope") == "Cluster" {
			s.clusterScoped.Insert(schema.GroupKind{Group: text("spec", "group"), Kind: text("spec", "names", "kind")})
		}
	}
	return s
}

// namespaceOf returns the namespace that an object will be in, or "" if its kind has none.
func (s scope) namespaceOf(o bundle.Object) string {
	kind := o.GroupVersionKind()
	if s.clusterScoped.Has(kind.GroupKind()) || resid.NewGvk(kind.Group, kind.Version, kind.Kind).IsClusterScoped() {
		return ""
	}
	return cmp.Or(o.GetNamespace(), s.namespace)
}

// pick returns the objects that match. As under kustomize, an object that a patch has renamed still answers to its old name.
func (s scope) pick(matches func(identity bundle.Object, o *Object) bool) (picked []*Object) {
	for _, o := range s.objects {
		if o.Deleted {
			continue
		}
		matchedBefore := o.Changed() && matches(o.Original, o)
		if matchedBefore || matches(o.Object, o) {
			picked = append(picked, o)
		}
	}
	return picked
}

func (s scope) matching(p Patch) []*Object {
	if p.target == nil {
		return s.named(&unstructured.Unstructured{Object: p.merge})
	}
	t := p.target
	return s.pick(func(identity bundle.Object, o *Object) bool {
		kind := o.GroupVersionKind()
		return t.identity.MatchGvk(resid.Gvk{Group: kind.Group, Version: kind.Version, Kind: kind.Kind}) &&
			t.identity.MatchName(identity.GetName()) && t.identity.MatchNamespace(s.namespaceOf(identity)) &&
			t.labels.Matches(labels.Set(o.GetLabels())) && t.annotations.Matches(labels.Set(o.GetAnnotations()))
	})
}

// named returns the object that a strategic merge patch names, and its duplicates. A patch without a namespace
// is for the object in the release's namespace or, if there is none, for the only object of that kind and name.
func (s scope) named(name *unstructured.Unstructured) []*Object {
	isNamesake := func(o bundle.Object) bool {
		sameVersion := name.GetAPIVersion() == "" || name.GetAPIVersion() == o.GetAPIVersion()
		return o.GetName() == name.GetName() && o.GetKind() == name.GetKind() && sameVersion
	}
	found := s.pick(func(o bundle.Object, _ *Object) bool {
		return isNamesake(o) && slices.Contains([]string{"", cmp.Or(name.GetNamespace(), s.namespace)}, s.namespaceOf(o))
	})
	if len(found) > 0 || name.GetNamespace() != "" {
		return found
	}
	found = s.pick(func(o bundle.Object, _ *Object) bool { return isNamesake(o) })
	if slices.ContainsFunc(found, func(o *Object) bool { return o.Ref() != found[0].Ref() }) {
		return nil
	}
	return found
}

// unmatched reports a patch that matches nothing, with the objects that it may have been meant for.
func (s scope) unmatched(p Patch) plan.Finding {
	named := bundle.Object{Unstructured: &unstructured.Unstructured{Object: p.merge}}
	wanted, kind, name := strings.TrimSpace(named.GetAPIVersion()+" "+named.Ref().String()), named.GetKind(), named.GetName()
	if p.target != nil {
		wanted, kind, name = p.target.String(), p.target.Kind, p.target.Name
	}
	similar := sets.New[string]()
	for _, o := range s.objects {
		if strings.EqualFold(o.GetKind(), kind) || o.GetName() == name {
			ref := o.Ref()
			ref.Namespace = s.namespaceOf(o.Object)
			line := fmt.Sprintf("the source has %s %s", o.GetAPIVersion(), ref)
			if o.Deleted {
				line += ", which an earlier patch deletes"
			}
			similar.Insert(line)
		}
	}
	return plan.Finding{
		Severity: plan.Error, Code: code.UnmatchedPatch, Origin: p.origin, Details: tally.First(sets.List(similar)),
		Summary: "the patch matches no object: it is for " + wanted, Hint: "Correct the patch or its target, or remove it.",
	}
}

// String lists the keys that are set.
func (t Target) String() string {
	var parts []string
	for _, key := range [][2]string{
		{"group", t.Group}, {"version", t.Version}, {"kind", t.Kind}, {"namespace", t.Namespace}, {"name", t.Name},
		{"labelSelector", t.LabelSelector}, {"annotationSelector", t.AnnotationSelector},
	} {
		if key[1] != "" {
			parts = append(parts, key[0]+": "+key[1])
		}
	}
	return "{" + strings.Join(parts, ", ") + "}"
}
