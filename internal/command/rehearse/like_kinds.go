package rehearse

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/backup"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
)

// stored is a CRD and its custom resources. Each is listed under the version that shows all of its fields.
type stored struct {
	crd       *meta.CRD
	byVersion map[string][]*unstructured.Unstructured
}

func (c *copier) copyKinds(ctx context.Context, kinds []backup.Kind) error {
	kinds = slices.DeleteFunc(kinds, func(k backup.Kind) bool {
		if k.All {
			return c.filled[k.CRD]
		}
		return c.filled[k.CRD] || c.crds[k.CRD] != nil
	})
	all, err := c.readKinds(ctx, kinds)
	if err != nil {
		return fmt.Errorf("read the cluster: %w", err)
	}
	for _, k := range kinds {
		c.filled[k.CRD] = c.filled[k.CRD] || k.All
	}
	for _, s := range all {
		for _, object := range slices.Concat(slices.Collect(maps.Values(s.byVersion))...) {
			if err := c.copyNamespace(ctx, object.GetNamespace()); err != nil {
				return err
			}
		}
		c.crds[s.crd.Name] = s.crd
		c.dropForeignConverter(s)
	}
	witnesses, err := kube.Map(ctx, all, func(s stored) ([]*witness, error) {
		witnesses, err := c.writeKind(ctx, s)
		if err != nil {
			return nil, fmt.Errorf("copy %s: %w", s.crd.Name, err)
		}
		return witnesses, nil
	})
	for _, w := range slices.Concat(witnesses...) {
		c.customResources++
		if w != nil {
			c.witnesses = append(c.witnesses, w)
		}
	}
	return err
}

// readKinds reads the kinds by making a temporary backup, because a backup reads each object through every version that
// it may be stored in.
func (c *copier) readKinds(ctx context.Context, kinds []backup.Kind) (all []stored, _ error) {
	dir, err := c.sandbox.TempDir()
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	info, err := backup.Create(ctx, c.original.Cluster, backup.Target{Dir: dir}, backup.Request{Kinds: kinds})
	if err != nil {
		return nil, err
	}
	saved, err := backup.OpenFile(ctx, info.File)
	if err != nil {
		return nil, err
	}
	for _, k := range info.Kinds {
		if len(k.Unread) > 0 && k.Objects > 0 {
			c.unchecked(meta.CRDRef(k.Name),
				fmt.Sprintf("its objects cannot be read through %s, so the copies lack the fields that only that version has", k.Unread[0]), "")
		}
	}
	err = saved.Each(ctx, func(object *unstructured.Unstructured) error {
		if meta.IsCRD(bundle.Object{Unstructured: object}.Ref()) {
			crd, err := crdschema.Parse(object)
			all = append(all, stored{crd, map[string][]*unstructured.Unstructured{}})
			return err
		}
		objects, version := all[len(all)-1].byVersion, object.GroupVersionKind().Version
		objects[version] = append(objects[version], object)
		return nil
	})
	return all, err
}

// dropForeignConverter removes a conversion webhook whose Service is not in the release, since the sandbox would have
// nothing to simulate it with.
func (c *copier) dropForeignConverter(s stored) {
	service, _ := meta.ConversionService(s.crd)
	isService := func(o bundle.Object) bool {
		ref := o.Ref()
		ref.Namespace = cmp.Or(ref.Namespace, c.Release.Namespace)
		return ref == service
	}
	if meta.ConversionWebhook(s.crd) == nil || slices.ContainsFunc(c.original.bundle.Objects, isService) {
		return
	}
	s.crd.Spec.Conversion = nil
	if len(s.byVersion) > 0 {
		c.unchecked(meta.CRDRef(s.crd.Name),
			"its conversion webhook is not the release's, so the copy converts by changing only the apiVersion", "")
	}
}

// writeKind stores each object in its version, under a CRD that accepts anything:
// the real one may refuse or prune what was stored under an earlier form of it.
// There is a witness for each object, which is nil for the release's own.
func (c *copier) writeKind(ctx context.Context, s stored) (all []*witness, _ error) {
	for _, version := range slices.Sorted(maps.Keys(s.byVersion)) {
		if err := c.putCRD(ctx, s.crd, schemaless(s.crd, version)); err != nil {
			return nil, err
		}
		witnesses, err := kube.Map(ctx, s.byVersion[version], func(object *unstructured.Unstructured) (*witness, error) {
			return c.writeObject(ctx, s.crd, object)
		})
		if err != nil {
			return nil, err
		}
		all = append(all, witnesses...)
	}
	if err := c.putCRD(ctx, s.crd, s.crd.Spec); err != nil {
		return nil, err
	}
	if err := c.patchCRD(ctx, s.crd.Name, "status", "storedVersions", s.crd.Status.StoredVersions, "status"); err != nil {
		return nil, err
	}
	return all, c.patchCRD(ctx, s.crd.Name, "metadata", "managedFields", managers(s.crd))
}

func schemaless(crd *meta.CRD, storage string) apiextensionsv1.CustomResourceDefinitionSpec {
	spec := apiextensionsv1.CustomResourceDefinitionSpec{Group: crd.Spec.Group, Names: crd.Spec.Names, Scope: crd.Spec.Scope}
	for _, v := range crd.Spec.Versions {
		spec.Versions = append(spec.Versions, apiextensionsv1.CustomResourceDefinitionVersion{
			Name: v.Name, Served: true, Storage: v.Name == storage,
			Schema: &apiextensionsv1.CustomResourceValidation{
				OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
			},
		})
	}
	return spec
}

// putCRD creates a CRD or replaces its spec, and waits until that is in force.
func (c *copier) putCRD(ctx context.Context, like *meta.CRD, spec apiextensionsv1.CustomResourceDefinitionSpec) error {
	crd := &meta.CRD{
		ObjectMeta: metav1.ObjectMeta{Name: like.Name, Labels: like.Labels, Annotations: maps.Clone(like.Annotations)},
		Spec:       spec,
	}
	delete(crd.Annotations, meta.LockKey)
	written, err := c.cluster.CRDs.Create(ctx, crd, metav1.CreateOptions{FieldManager: otherUserManager})
	if apierrors.IsAlreadyExists(err) {
		patch, _ := json.Marshal([]map[string]any{{"op": "replace", "path": "/spec", "value": spec}}) // It came from JSON.
		written, err = c.cluster.CRDs.Patch(ctx, crd.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: otherUserManager})
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.Timeout, errors.New("the sandbox does not serve it"))
	defer cancel()
	return c.cluster.AwaitCRD(ctx, written)
}

func (c *copier) patchCRD(ctx context.Context, name, section, field string, value any, subresource ...string) error {
	patch, err := json.Marshal(map[string]map[string]any{section: {field: value}})
	if err == nil {
		options := metav1.PatchOptions{FieldManager: otherUserManager}
		_, err = c.cluster.CRDs.Patch(ctx, name, types.MergePatchType, patch, options, subresource...)
	}
	return err
}

// managers returns an object's managedFields, for a patch. The server ignores an empty list, and takes one empty entry
// to mean none.
func managers(object metav1.Object) []metav1.ManagedFieldsEntry {
	if entries := object.GetManagedFields(); len(entries) > 0 {
		return entries
	}
	return []metav1.ManagedFieldsEntry{{}}
}

func (c *copier) writeObject(ctx context.Context, crd *meta.CRD, live *unstructured.Unstructured) (*witness, error) {
	version := live.GroupVersionKind().Version
	resource, object := kube.Resource(crd, version), backup.Portable(live)
	owner, _ := meta.ReleaseOf(live)
	own := owner == c.Release && fields.Applied(live)
	if own {
		object.SetFinalizers(nil) // An upgrade may delete the object, and a simulated controller removes no finalizer.
	}
	// Unlike a create, an apply is not held up for two seconds by a CRD that is new.
	written, err := kube.Fetch(ctx, func() (*unstructured.Unstructured, error) {
		return c.cluster.Apply(ctx, resource, object, kube.Write{Manager: otherUserManager})
	})
	if err == nil {
		patch := kube.MetadataPatch{ManagedFields: new(managers(live))}
		written, err = c.cluster.PatchMetadata(ctx, resource, written, patch, kube.Write{Manager: otherUserManager})
	}
	if err != nil || own {
		return nil, err
	}
	// The witness watches only what a user wrote. Status and defaulted fields may change without any loss.
	delete(object.Object, "status")
	if schema := meta.Version(crd, version).Schema; schema != nil {
		dropDefaults(object.Object, schema.OpenAPIV3Schema)
	}
	w := newWitness(bundle.Object{Unstructured: object}, written, resource)
	w.owners = live.GetOwnerReferences()
	return w, nil
}
