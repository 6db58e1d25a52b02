package schema

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/cel/common"
)

// Problem is one reason for the server to reject an object.
type Problem struct {
	// Field is a path such as "spec.ports[0].name", or empty for the whole object.
	Field string
	// Message does not repeat Field.
	Message string
	// Unknown marks a field that the schema does not have.
	Unknown bool
	// Missing marks a required field, which a mutating webhook might supply.
	Missing bool
}

// String returns "field: message".
func (p Problem) String() string {
	if p.Field == "" {
		return p.Message
	}
	return p.Field + ": " + p.Message
}

// Validator checks the custom resources of one CRD. It is safe for concurrent use, and
// compiles a version's schema when that is first needed.
type Validator struct {
	crd       CRD
	endpoints map[string]func() (*endpoint, error)
}

// NewValidator returns a Validator for crd, which must not change afterwards.
func NewValidator(crd CRD) *Validator {
	crd = defaulted(crd)
	v := &Validator{crd: crd, endpoints: map[string]func() (*endpoint, error){}}
	for i := range crd.Spec.Versions {
		version := &crd.Spec.Versions[i]
		v.endpoints[version.Name] = sync.OnceValues(func() (*endpoint, error) {
			e, err := newEndpoint(crd, version)
			if err != nil {
				return nil, fmt.Errorf("schema of %s in CRD %s: %w", version.Name, crd.Name, err)
			}
			return e, nil
		})
	}
	return v
}

// all compiles every version.
func (v *Validator) all() (map[string]*endpoint, error) {
	all := map[string]*endpoint{}
	for i := range v.crd.Spec.Versions {
		name := v.crd.Spec.Versions[i].Name
		var err error
		if all[name], err = v.endpoints[name](); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// Validate returns what the server would object to, with strict field
// validation, if obj were created or, where old is not nil, replaced old. An
// error means that the CRD's schema is unusable or that ctx has ended.
func (v *Validator) Validate(ctx context.Context, obj, old *unstructured.Unstructured) ([]Problem, error) {
	gvk := obj.GroupVersionKind()
	if gvk.Group != v.crd.Spec.Group || !serves(v.crd, gvk.Version) {
		return []Problem{{Field: "apiVersion", Message: fmt.Sprintf("CRD %s does not serve %q", v.crd.Name, obj.GetAPIVersion())}}, nil
	}
	if gvk.Kind != v.crd.Spec.Names.Kind {
		return []Problem{{Field: "kind", Message: "must be " + v.crd.Spec.Names.Kind}}, nil
	}
	e, err := v.endpoints[gvk.Version]()
	if err != nil {
		return nil, err
	}
	content, err := overTheWire(obj)
	if err != nil {
		return []Problem{{Message: err.Error()}}, nil //nolint:nilerr // The fault is the object's.
	}

	unknown, errs := v.checkMetadata(content)
	pruned, malformed := e.decode(content, false)
	if malformed != nil {
		errs = append(errs, malformed)
	}
	if hasStatus(e.version) {
		delete(content, "status")
	}
	var update *common.CorrelatedObject
	// Only the conversion webhook could say what old looks like in another version.
	needsConversion := old != nil && old.GetAPIVersion() != obj.GetAPIVersion() && hasWebhook(v.crd)
	if old != nil && !needsConversion {
		before, err := overTheWire(old)
		if err != nil {
			return nil, fmt.Errorf("read the stored object: %w", err)
		}
		before["apiVersion"] = content["apiVersion"]
		_, _ = e.decode(before, true) // Nothing is malformed in a stored object.
		if status, ok := before["status"]; ok && hasStatus(e.version) {
			content["status"] = status
		}
		update = e.correlate(content, before)
	}
	errs = append(errs, e.checkSchema(ctx, content, update)...)
	if !blocksRules(errs) {
		errs = append(errs, e.checkRules(ctx, content, update)...)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return problems(append(unknown, pruned...), errs), nil
}

// checkMetadata completes the metadata in place, as the server does before it
// validates, and checks it.
func (v *Validator) checkMetadata(content map[string]any) (unknown []string, errs field.ErrorList) {
	path := field.NewPath("metadata")
	meta, found, unknown, err := objectmeta.GetObjectMetaWithOptions(content, objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true})
	if err != nil {
		return nil, field.ErrorList{field.TypeInvalid(path, field.OmitValueType{}, err.Error())}
	}
	if !found {
		meta = &metav1.ObjectMeta{}
	}
	if meta.Name == "" && meta.GenerateName != "" {
		const suffix, longest = "xxxxx", 63
		meta.Name = meta.GenerateName[:min(len(meta.GenerateName), longest-len(suffix))] + suffix
	}
	namespaced := v.crd.Spec.Scope == apiextensionsv1.NamespaceScoped
	if namespaced {
		meta.Namespace = cmp.Or(meta.Namespace, metav1.NamespaceDefault)
	} else {
		meta.Namespace = ""
	}
	meta.Generation, meta.ManagedFields = 1, nil
	if err := objectmeta.SetObjectMeta(content, meta); err != nil {
		return unknown, field.ErrorList{field.InternalError(path, err)}
	}
	return unknown, metavalidation.ValidateObjectMeta(meta, namespaced, metavalidation.NameIsDNSSubdomain, path)
}

// overTheWire copies an object as sending it would, so that 1.0 and Go's int
// both arrive as the int64 that the server's code expects.
func overTheWire(obj *unstructured.Unstructured) (map[string]any, error) {
	data, err := json.Marshal(obj.Object)
	if err != nil {
		return nil, err
	}
	var content map[string]any
	err = json.Unmarshal(data, &content)
	return content, err
}

func problems(unknown []string, errs field.ErrorList) []Problem {
	var out []Problem
	for _, path := range unknown {
		out = append(out, Problem{Field: path, Message: "unknown field", Unknown: true})
	}
	for _, err := range errs {
		out = append(out, problemOf(err))
	}
	slices.SortFunc(out, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Field, b.Field), cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(out)
}

func problemOf(err *field.Error) Problem {
	p := Problem{Field: err.Field, Message: err.ErrorBody(), Missing: err.Type == field.ErrorTypeRequired}
	if p.Field == (*field.Path)(nil).String() {
		p.Field = ""
	}
	return p
}
