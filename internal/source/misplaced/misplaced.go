// Package misplaced drops the fields that a built-in kind does not have, as OLM does and as the API server does for Helm 3.
// A server-side apply would refuse the whole object.
package misplaced

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes/scheme"
	baseversion "k8s.io/component-base/version"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/source/target"
	"dunnage.dev/dunnage/plan"
)

// Drop removes the unknown fields from the objects of built-in kinds, and warns of each. It removes none for a
// Kubernetes that is newer than this program, since a field may be new there: the API server judges them then.
func Drop(ctx context.Context, objects []bundle.Object, cluster *target.Target) (findings plan.Findings, _ error) {
	for _, o := range objects {
		goType, known := scheme.Scheme.AllKnownTypes()[o.GroupVersionKind()]
		if !known {
			continue
		}
		unknown := Find(o.Object, goType, "")
		if meta.ContainsValues(o.Ref()) {
			unknown = slices.DeleteFunc(unknown, Field.mayBeData)
		}
		if len(unknown) == 0 {
			continue
		}
		if newer, err := isNewer(ctx, cluster); err != nil || newer {
			return nil, err
		}
		for _, field := range unknown {
			delete(field.parent, field.key)
			findings = append(findings, field.Warning(o))
		}
	}
	return findings, nil
}

func isNewer(ctx context.Context, cluster *target.Target) (bool, error) {
	given, err := cluster.Version(ctx)
	if err != nil || given == "" {
		return false, err
	}
	theirs, err := version.ParseMajorMinor(given)
	if err != nil {
		return false, fmt.Errorf("read the cluster's version: %w", err)
	}
	return theirs.GreaterThan(version.MustParseMajorMinor(baseversion.DefaultKubeBinaryVersion)), nil
}

// Field is a key that has no place in its map.
type Field struct {
	parent    map[string]any
	key, path string
}

// mayBeData reports whether a field of a Secret or ConfigMap may be a key that has slipped out of its data, which an
// upgrade would then lose. The "type" that a ConfigMap has copied from a Secret is not.
func (f Field) mayBeData() bool {
	isAtTop := f.path == f.key
	return isAtTop && f.key != "type" && f.parent[f.key] != nil
}

// Warning says that the field of an object has no effect.
func (f Field) Warning(o bundle.Object) plan.Finding {
	return plan.Finding{
		Severity: plan.Warning, Code: code.FieldDropped, Ref: o.Ref(), Origin: o.OriginOf(f.path), Field: f.path,
		Summary: f.path + " is not a field of this kind, and is left out", Hint: "Check its spelling and its indentation.",
	}
}

// Find returns the fields of a value that decoding it into a Go type would drop. The path is that of the value.
func Find(value any, goType reflect.Type, path string) (unknown []Field) {
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	if reflect.PointerTo(goType).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return nil // Such a type, as a quantity or a raw object, has a form of its own.
	}
	if items, isList := value.([]any); isList && goType.Kind() == reflect.Slice {
		for i, item := range items {
			unknown = append(unknown, Find(item, goType.Elem(), fmt.Sprintf("%s[%d]", path, i))...)
		}
	}
	if parent, isMap := value.(map[string]any); isMap && goType.Kind() == reflect.Struct {
		for _, key := range slices.Sorted(maps.Keys(parent)) {
			below := strings.TrimPrefix(path+"."+key, ".")
			if fieldType := typeOf(goType, key); fieldType != nil {
				unknown = append(unknown, Find(parent[key], fieldType, below)...)
			} else {
				unknown = append(unknown, Field{parent: parent, key: key, path: below})
			}
		}
	}
	return unknown
}

// typeOf returns the type of the field that has a key in JSON, or nil if there is none.
func typeOf(structType reflect.Type, key string) reflect.Type {
	for field := range structType.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		isInline := field.Anonymous && name == "" && field.Type.Kind() == reflect.Struct
		if isInline {
			if inner := typeOf(field.Type, key); inner != nil {
				return inner
			}
		} else if name == key {
			return field.Type
		}
	}
	return nil
}
