package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// CreateOnly is a resource version that no stored object has. With it, an apply
// creates an object and never changes one.
const CreateOnly = "1"

// Write has the options of one write.
type Write struct {
	// Manager is the field manager.
	Manager string
	DryRun  bool
	// Unforced makes an apply fail with a conflict rather than change a field that another manager owns.
	Unforced bool
}

func (w Write) dryRun() []string {
	if w.DryRun {
		return []string{metav1.DryRunAll}
	}
	return nil
}

// isNotYAML reports whether JSON leaves a character unescaped that YAML refuses or folds. The server parses an apply as YAML.
func isNotYAML(c rune) bool {
	isControl := c >= 0x7f && c <= 0x9f
	return isControl || c == 0xfeff || c == 0xfffe || c == 0xffff
}

// escapeForYAML returns JSON that means the same when it is parsed as YAML.
func escapeForYAML(data []byte) []byte {
	var escaped []byte
	for {
		i := bytes.IndexFunc(data, isNotYAML)
		if i < 0 {
			return append(escaped, data...)
		}
		c, size := utf8.DecodeRune(data[i:])
		escaped, data = fmt.Appendf(append(escaped, data[:i]...), `\u%04x`, c), data[i+size:]
	}
}

// Apply makes a server-side apply, which refuses unknown fields. If the server refuses fields for being null, it leaves those out.
func (c *Cluster) Apply(
	ctx context.Context, resource schema.GroupVersionResource, object *unstructured.Unstructured, w Write,
) (*unstructured.Unstructured, error) {
	result, err := c.apply(ctx, resource, object, w)
	if rest := withoutRefusedNulls(object, err); rest != nil {
		return c.Apply(ctx, resource, rest, w)
	}
	return result, err
}

func (c *Cluster) apply(
	ctx context.Context, resource schema.GroupVersionResource, object *unstructured.Unstructured, w Write,
) (*unstructured.Unstructured, error) {
	data, options, err := applyRequest(object, w)
	if err != nil {
		return nil, err
	}
	request := within(c.rest.Patch(types.ApplyPatchType), resource.GroupVersion(), object.GetNamespace()).
		Resource(resource.Resource).Name(object.GetName()).Body(data)
	result := &unstructured.Unstructured{}
	if err := decodeAnswer(ctx, request, &options, &result.Object); err != nil {
		return nil, err
	}
	if result.GetName() == "" {
		return nil, fmt.Errorf("the answer to an apply of %s is not an object", resource.GroupResource())
	}
	return result, nil
}

// applyRequest asks for no field validation. An apply refuses unknown fields by itself. Strict validation would only
// add a search for duplicate keys, which a map cannot have, and for which the server parses the whole object again.
func applyRequest(object *unstructured.Unstructured, w Write) ([]byte, metav1.PatchOptions, error) {
	options := metav1.PatchOptions{
		FieldManager: w.Manager, Force: new(!w.Unforced), FieldValidation: metav1.FieldValidationIgnore, DryRun: w.dryRun(),
	}
	data, err := object.MarshalJSON()
	return escapeForYAML(data), options, err
}

// Replace makes one update, with the object's resource version as its precondition.
func (c *Cluster) Replace(
	ctx context.Context, resource schema.GroupVersionResource, object *unstructured.Unstructured, w Write,
) (*unstructured.Unstructured, error) {
	options := metav1.UpdateOptions{FieldManager: w.Manager, DryRun: w.dryRun()}
	return c.Dynamic.Resource(resource).Namespace(object.GetNamespace()).Update(ctx, object, options)
}

// Create makes one create, with strict field validation.
func (c *Cluster) Create(
	ctx context.Context, resource schema.GroupVersionResource, object *unstructured.Unstructured, w Write,
) (*unstructured.Unstructured, error) {
	options := metav1.CreateOptions{FieldManager: w.Manager, FieldValidation: metav1.FieldValidationStrict, DryRun: w.dryRun()}
	return c.Dynamic.Resource(resource).Namespace(object.GetNamespace()).Create(ctx, object, options)
}

// MetadataPatch is a change to an object's metadata. A nil field is left alone,
// and a nil label or annotation is removed.
type MetadataPatch struct {
	Labels          map[string]*string           `json:"labels,omitempty"`
	Annotations     map[string]*string           `json:"annotations,omitempty"`
	Finalizers      *[]string                    `json:"finalizers,omitempty"`
	OwnerReferences *[]metav1.OwnerReference     `json:"ownerReferences,omitempty"`
	ManagedFields   *[]metav1.ManagedFieldsEntry `json:"managedFields,omitempty"`
}

// PatchMetadata changes an object's metadata, unless the object has changed since it was read.
func (c *Cluster) PatchMetadata(
	ctx context.Context, resource schema.GroupVersionResource, read metav1.Object, patch MetadataPatch, w Write,
) (*unstructured.Unstructured, error) {
	type guarded struct {
		MetadataPatch
		ResourceVersion string `json:"resourceVersion"`
	}
	data, err := json.Marshal(map[string]guarded{"metadata": {patch, read.GetResourceVersion()}})
	if err != nil {
		return nil, err
	}
	return c.Dynamic.Resource(resource).Namespace(read.GetNamespace()).Patch(ctx, read.GetName(), types.MergePatchType, data,
		metav1.PatchOptions{FieldManager: w.Manager, DryRun: w.dryRun()})
}
