package read

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

type props = apiextensionsv1.JSONSchemaProps

// Schema returns the fields of one version of a kind, by default the storage version.
func (r *Reader) Schema(ctx context.Context, name, version string) (*view.Schema, error) {
	kind, kinds, err := r.kind(ctx, name)
	if err != nil {
		return nil, err
	}
	described, crd := r.oneKind(ctx, kind, kinds)
	v := &view.Schema{Kind: described, Fields: []view.Field{}}
	if described.Presence != plan.Installed {
		return v, nil
	}
	v.Version = cmp.Or(version, resourceOf(described).Version)
	own := meta.Version(crd, v.Version)
	switch {
	case own != nil && own.Schema != nil && own.Schema.OpenAPIV3Schema != nil:
		v.Fields = append(v.Fields, schemas{}.field("", *own.Schema.OpenAPIV3Schema, nil).Fields...)
	case !kind.Serves(v.Version):
		v.Problem = fmt.Sprintf("%s has no version %s", kind.GroupKind, v.Version)
	default:
		fields, err := r.published(ctx, kind.WithVersion(v.Version))
		v.Fields, v.Problem = append(v.Fields, fields...), problem(err)
	}
	// The fields that every kind has go last.
	rank := map[string]int{"metadata": 1, "apiVersion": 2, "kind": 2}
	slices.SortStableFunc(v.Fields, func(a, b view.Field) int { return rank[a.Name] - rank[b.Name] })
	return v, nil
}

// published reads a schema from the OpenAPI endpoint, which covers built-in kinds too, and which any user may read.
func (r *Reader) published(ctx context.Context, kind schema.GroupVersionKind) ([]view.Field, error) {
	root := "apis"
	if kind.Group == "" {
		root = "api"
	}
	data, err := r.cluster.Core.CoreV1().RESTClient().Get().AbsPath("openapi", "v3", root, kind.Group, kind.Version).
		SetHeader("Accept", "application/json").Do(ctx).Raw()
	if err != nil {
		return nil, fmt.Errorf("read the schema: %w", err)
	}
	var document struct{ Components struct{ Schemas schemas } }
	var index struct {
		Components struct {
			Schemas map[string]struct {
				Kinds []metav1.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
			}
		}
	}
	if err := cmp.Or(json.Unmarshal(data, &document), json.Unmarshal(data, &index)); err != nil {
		return nil, fmt.Errorf("read the schema: %w", err)
	}
	for name, entry := range index.Components.Schemas {
		if all := document.Components.Schemas; slices.Contains(entry.Kinds, metav1.GroupVersionKind(kind)) {
			return all.field("", all[name], nil).Fields, nil
		}
	}
	return nil, fmt.Errorf("the API server publishes no schema for %s", kind.GroupKind())
}

// schemas are those that a $ref may name.
type schemas map[string]props

// field converts a schema to a tree. within lists the $refs that led here, so that a recursive $ref ends the branch.
func (all schemas) field(name string, s props, within []string) view.Field {
	if len(s.AllOf) == 1 && s.AllOf[0].Ref != nil {
		s.Ref = s.AllOf[0].Ref
	}
	if s.Ref != nil && !slices.Contains(within, *s.Ref) {
		f := all.field(name, all[path.Base(*s.Ref)], append(slices.Clip(within), *s.Ref))
		f.Description = cmp.Or(s.Description, f.Description)
		return f
	}
	f := view.Field{Name: name, Type: cmp.Or(s.Type, "any"), Description: s.Description, Rules: rulesOf(s)}
	collectionOf := func(collection string, item props) {
		inner := all.field(name, item, within)
		f.Type, f.Fields, f.Rules = collection+" of "+inner.Type, inner.Fields, append(f.Rules, inner.Rules...)
	}
	switch {
	case s.XIntOrString || s.Format == "int-or-string":
		f.Type = "integer or string"
	case s.Items != nil && s.Items.Schema != nil:
		collectionOf("list", *s.Items.Schema)
	case s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil:
		collectionOf("map", *s.AdditionalProperties.Schema)
	}
	for _, child := range slices.Sorted(maps.Keys(s.Properties)) {
		inner := all.field(child, s.Properties[child], within)
		inner.Required = slices.Contains(s.Required, child)
		f.Fields = append(f.Fields, inner)
	}
	return f
}

func rulesOf(s props) (rules []string) {
	add := func(applies bool, words string, value any) {
		if applies {
			rules = append(rules, strings.TrimSpace(fmt.Sprint(words, " ", value)))
		}
	}
	var choices []string
	for _, choice := range s.Enum {
		choices = append(choices, string(choice.Raw))
	}
	exclusive := map[bool]string{true: "exclusive "}
	add(s.Default != nil, "default", string(ptr.Deref(s.Default, apiextensionsv1.JSON{}).Raw))
	add(len(choices) > 0, "one of", strings.Join(choices, ", "))
	add(s.Format != "", "format", s.Format)
	add(s.Pattern != "", "pattern", s.Pattern)
	add(s.Minimum != nil, exclusive[s.ExclusiveMinimum]+"minimum", cell(s.Minimum))
	add(s.Maximum != nil, exclusive[s.ExclusiveMaximum]+"maximum", cell(s.Maximum))
	add(s.MinLength != nil, "minimum length", cell(s.MinLength))
	add(s.MaxLength != nil, "maximum length", cell(s.MaxLength))
	add(s.MinItems != nil, "minimum items", cell(s.MinItems))
	add(s.MaxItems != nil, "maximum items", cell(s.MaxItems))
	add(s.Nullable, "may be null", "")
	add(ptr.Deref(s.XPreserveUnknownFields, false), "keeps unknown fields", "")
	for _, validation := range s.XValidations {
		add(true, "rule", validation.Rule)
	}
	return rules
}
