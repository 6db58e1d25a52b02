package olm

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/source/keyed"
	"dunnage.dev/dunnage/internal/source/misplaced"
	"dunnage.dev/dunnage/internal/source/target"
	"dunnage.dev/dunnage/plan"
)

// Settings say how to install a bundle.
type Settings struct {
	Target *target.Target
	// Watch are the namespaces that the operator serves. None means all or,
	// if the operator cannot do that, its own.
	Watch []string
	// OwnNamespace adds the namespace that the operator suggests, or else PACKAGE-system, and installs it there.
	OwnNamespace bool
	// Memo is the section that this operator stored in the last run, or nil.
	Memo []byte
	Now  time.Time
	// Publishing asks for warnings about what OLM itself would refuse.
	Publishing bool
}

// install is one rendering of a bundle.
type install struct {
	*Bundle
	namespace string
	watch     []string // Empty for all namespaces.
	objects   []bundle.Object
	issuer    issuer
	ports     map[string]map[int64]any // By Deployment, the targetPort of each port of its Service.
}

// Render returns the operator's part of the bundle. otherAPIs are the APIs that the other sources define.
func (b *Bundle) Render(ctx context.Context, s Settings, otherAPIs target.APIs) (*bundle.Bundle, plan.Findings, error) {
	served, err := s.Target.APIs(ctx)
	if err != nil {
		return nil, nil, err
	}
	shipped := target.Defined(b.others...)
	apis := otherAPIs.Union(served).Union(shipped).Union(s.Target.UpcomingAPIs(func(string) bool { return true }))
	findings, err := b.needs(ctx, s.Target, apis)
	if err != nil {
		return nil, findings, err
	}
	in := &install{Bundle: b, namespace: s.Target.Namespace, issuer: issuer{now: s.Now}}
	if s.OwnNamespace {
		in.namespace = cmp.Or(b.csv.GetAnnotations()["operatorframework.io/suggested-namespace"], b.Package+"-system")
	}
	if s.Memo != nil {
		if err := json.Unmarshal(s.Memo, &in.issuer.memo); err != nil {
			return nil, findings, fmt.Errorf("read the state that the last run stored for the operator %s: %w", b.Package, err)
		}
	}
	// An operator that has our certificates keeps them when cert-manager arrives.
	in.issuer.certManager = in.issuer.memo.CA == nil && apis.Has(certManager+"/Certificate")
	if in.watch, err = b.targets(s.Watch, in.namespace); err != nil {
		return nil, findings, err
	}
	for _, step := range []func() error{in.addShipped, in.addDeployments, in.addRBAC, in.addWebhooks, in.addAPIServices} {
		if err := step(); err != nil {
			return nil, findings, err
		}
	}
	if s.OwnNamespace {
		in.addNamespace()
	}
	dropped, err := misplaced.Drop(ctx, in.objects, s.Target)
	if err != nil {
		return nil, findings, err
	}
	findings = slices.Concat(findings, b.misplacedInStrategy(), dropped, keyed.KeepLast(in.objects))
	out := &bundle.Bundle{Objects: in.objects}
	in.issuer.memo.Kinds = nil
	for _, d := range slices.Concat(b.spec.CRDs.Owned, b.spec.APIServices.Owned) {
		if d.DisplayName != "" || d.Description != "" {
			in.issuer.memo.Kinds = append(in.issuer.memo.Kinds, provenance.KindName{
				Group: d.groupKind().Group, Kind: d.Kind, DisplayName: d.DisplayName, Description: d.Description,
			})
		}
		if kind := d.groupKind(); !target.HasKind(shipped, kind) && !slices.Contains(out.RuntimeKinds, kind) {
			out.RuntimeKinds = append(out.RuntimeKinds, kind)
		}
	}
	if s.Publishing {
		findings = append(findings, b.notShipped(shipped)...)
	}
	if in.issuer.memo.CA != nil || in.issuer.memo.Kinds != nil {
		out.Memo, err = json.Marshal(in.issuer.memo)
	}
	return out, findings, err
}

// misplacedInStrategy warns of the keys of the install strategy that OLM does not read.
func (b *Bundle) misplacedInStrategy() (findings plan.Findings) {
	strategy, _, _ := unstructured.NestedFieldNoCopy(b.csv.Object, "spec", "install")
	for _, field := range misplaced.Find(strategy, reflect.TypeOf(b.spec.Install), "spec.install") {
		findings = append(findings, field.Warning(b.csv))
	}
	return findings
}

// notShipped returns one finding for all the CRDs that the operator owns and the bundle lacks.
func (b *Bundle) notShipped(shipped target.APIs) (findings plan.Findings) {
	for i, d := range b.spec.CRDs.Owned {
		if target.HasKind(shipped, d.groupKind()) {
			continue
		}
		if findings == nil {
			findings = plan.Findings{b.finding(code.OwnedNotShipped, fmt.Sprintf("spec.customresourcedefinitions.owned[%d]", i),
				"owns kinds whose CRDs the bundle does not ship, so OLM itself would refuse the bundle",
				"Dunnage leaves those CRDs to the operator. For OLM, ship them or take them out of spec.customresourcedefinitions.owned")}
		}
		if f, kind := &findings[0], d.groupKind().String(); !slices.Contains(f.Details, kind) {
			f.Severity, f.Details = plan.Warning, append(f.Details, kind)
		}
	}
	return findings
}

// targets returns the namespaces to watch, if the operator supports that mode.
func (b *Bundle) targets(watch []string, own string) ([]string, error) {
	var supported []string
	for _, mode := range b.spec.InstallModes {
		if mode.Supported {
			supported = append(supported, mode.Type)
		}
	}
	watch = sets.List(sets.New(watch...))
	if len(watch) == 0 && !slices.Contains(supported, "AllNamespaces") {
		watch = []string{own}
	}
	var modes []string
	if slices.Contains(watch, own) {
		modes = append(modes, "OwnNamespace")
	} else if len(watch) == 1 {
		modes = append(modes, "SingleNamespace")
	}
	if len(watch) > 1 {
		modes = append(modes, "MultiNamespace")
	}
	for _, mode := range modes {
		if !slices.Contains(supported, mode) {
			summary := fmt.Sprintf("watching %s needs the install mode %s; the operator supports [%s]",
				strings.Join(watch, ", "), mode, strings.Join(supported, ", "))
			return nil, &refusal.Error{Finding: remedy.Offer(b.finding(code.InstallMode, "spec.installModes", summary, ""),
				remedy.Set("Choose namespaces that suit one of them, or none for AllNamespaces", remedy.WatchNamespace, ""))}
		}
	}
	return watch, nil
}

// add makes an object from a field of the ClusterServiceVersion. As in OLM, it replaces one that the bundle ships.
func (in *install) add(from, apiVersion, kind, namespace, name string, body fields) bundle.Object {
	o := bundle.Object{Unstructured: &unstructured.Unstructured{Object: runtime.DeepCopyJSON(body)}, Origin: in.csv.OriginOf(from)}
	o.SetAPIVersion(apiVersion)
	o.SetKind(kind)
	o.SetNamespace(namespace)
	o.SetName(name)
	if i := in.index(o.Ref()); i >= 0 {
		in.objects[i] = o
	} else {
		in.objects = append(in.objects, o)
	}
	return o
}

func (in *install) index(ref bundle.Ref) int {
	return slices.IndexFunc(in.objects, func(o bundle.Object) bool {
		have := o.Ref()
		if have.Namespace == "" && ref.Namespace == in.namespace {
			have.Namespace = in.namespace
		}
		return have == ref
	})
}

func (in *install) addShipped() error {
	for _, o := range in.others {
		o.Unstructured = o.DeepCopy()
		if o.GetNamespace() != "" {
			o.SetNamespace(in.namespace)
		}
		in.objects = append(in.objects, o)
	}
	return nil
}

// addNamespace adds the operator's own namespace, and moves into it the objects that would go to the release's namespace.
// If one of those turns out to be cluster-scoped, the planner removes the namespace again.
func (in *install) addNamespace() {
	for _, o := range in.objects {
		if o.GetNamespace() == "" && !meta.ClusterScoped(o.Ref()) {
			o.SetNamespace(in.namespace)
		}
	}
	if in.index(bundle.Ref{Kind: "Namespace", Name: in.namespace}) < 0 {
		in.add("metadata", "v1", "Namespace", "", in.namespace, fields{})
	}
}

func (in *install) addDeployments() error {
	for i, d := range in.spec.Install.Spec.Deployments {
		from := fmt.Sprintf("spec.install.spec.deployments[%d]", i)
		if pod, _, _ := unstructured.NestedMap(d.Spec, "template", "spec"); d.Name == "" || pod == nil {
			return in.invalid(from, "a deployment has no name, or no Pod template")
		}
		o := in.add(from, "apps/v1", "Deployment", in.namespace, d.Name, fields{"spec": d.Spec})
		in.objects[in.index(o.Ref())].Locate = func(field string) bundle.Origin { return in.csv.OriginOf(from + "." + field) }
		if len(d.Label) > 0 {
			set(o.Object, d.Label, "metadata", "labels")
		}
		// Operators read these through the downward API.
		annotations := fields{}
		for key, value := range in.csv.GetAnnotations() {
			annotations[key] = value
		}
		own, _, _ := unstructured.NestedMap(d.Spec, "template", "metadata", "annotations")
		maps.Copy(annotations, own)
		annotations["olm.targetNamespaces"], annotations["olm.operatorNamespace"] = strings.Join(in.watch, ","), in.namespace
		set(o.Object, annotations, "spec", "template", "metadata", "annotations")
		set(o.Object, int64(1), "spec", "revisionHistoryLimit")
	}
	return nil
}

// set puts a copy of value at a path, in place of anything on the way that is not a map.
func set(object fields, value any, path ...string) {
	for _, key := range path[:len(path)-1] {
		if inner, ok := object[key].(fields); !ok || inner == nil {
			object[key] = fields{}
		}
		object = object[key].(fields)
	}
	object[path[len(path)-1]] = runtime.DeepCopyJSONValue(value)
}

func list(items ...string) []any {
	out := make([]any, len(items))
	for i, item := range items {
		out[i] = item
	}
	return out
}
