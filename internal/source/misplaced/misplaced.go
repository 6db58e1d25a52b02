// Package misplaced drops the fields that a kind does not have, as OLM does and as the API server does for Helm 3.
// A server-side apply would refuse the whole object.
package misplaced

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/version"
	baseversion "k8s.io/component-base/version"

	"dunnage.dev/dunnage/bundle"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/source/target"
	"dunnage.dev/dunnage/plan"
)

// Drop removes the unknown fields from the objects of built-in kinds, CRDs among them, and from the metadata of all others, and
// warns of each. It removes none for a Kubernetes that is newer than this program, since a field may be new there:
// the API server judges them then.
func Drop(ctx context.Context, objects []bundle.Object, cluster *target.Target) (findings plan.Findings, _ error) {
	known := goTypes{}
	for _, o := range objects {
		unknown := slices.DeleteFunc(known.unknownFields(o), Field.isInStatus)
		if len(unknown) == 0 {
			continue
		}
		if newer, err := isNewer(ctx, cluster); err != nil || newer {
			return nil, err
		}
		if meta.Is(o.Ref(), "", "ConfigMap", "Secret") {
			live, err := cluster.Live(ctx, "v1", o.Ref())
			if err != nil {
				return nil, err
			}
			lost := dataKeys(live).Difference(dataKeys(o.Unstructured))
			unknown = slices.DeleteFunc(unknown, func(f Field) bool { return f.containsAny(lost) })
		}
		findings = append(findings, remove(o, unknown)...)
	}
	return findings, nil
}

func remove(o bundle.Object, unknown []Field) (findings plan.Findings) {
	for _, field := range unknown {
		delete(field.parent, field.key)
		findings = append(findings, field.Warning(o))
	}
	return findings
}

// dataKeys returns the keys of a Secret or ConfigMap, which may be nil.
func dataKeys(object *unstructured.Unstructured) sets.Set[string] {
	keys := sets.New[string]()
	if object == nil {
		return keys
	}
	for _, section := range []string{"data", "stringData", "binaryData"} {
		data, _ := object.Object[section].(map[string]any)
		keys.Insert(slices.Collect(maps.Keys(data))...)
	}
	return keys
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

// containsAny reports whether a field is one of the keys, or has one at any depth. Such a key has slipped out of the
// data of a Secret or ConfigMap. The field then stays for the API server to refuse, since the upgrade would lose the value.
func (f Field) containsAny(keys sets.Set[string]) bool {
	inner, _ := f.parent[f.key].(map[string]any)
	for key := range inner {
		if (Field{parent: inner, key: key}).containsAny(keys) {
			return true
		}
	}
	return keys.Has(f.key)
}

// isInStatus reports whether a field is part of the status, which an apply leaves out as a rule.
func (f Field) isInStatus() bool { return crdschema.InStatus(f.path) }

// Warning says that the field of an object has no effect.
func (f Field) Warning(o bundle.Object) plan.Finding {
	return plan.Finding{
		Severity: plan.Warning, Code: code.FieldDropped, Ref: o.Ref(), Origin: o.OriginOf(f.path), Field: f.path,
		Summary: f.path + " is not a field of this kind, and is left out", Hint: "Check its spelling and its indentation.",
	}
}
