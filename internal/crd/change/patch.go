package change

import (
	"context"
	"encoding/json"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
)

// AnyResourceVersion makes a patch unconditional. It is for a value that rests on nothing that was read.
const AnyResourceVersion = ""

// mergePatch has the parts of a CRD that are changed by a patch. An empty part is left alone.
type mergePatch struct {
	Metadata struct {
		kube.MetadataPatch
		ResourceVersion string `json:"resourceVersion,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Versions []apiextensionsv1.CustomResourceDefinitionVersion `json:"versions"`
	} `json:"spec,omitzero"`
	Status struct {
		StoredVersions []string `json:"storedVersions"`
	} `json:"status,omitzero"`
}

// Annotate sets one of Dunnage's own annotations, or removes it if the value is nil.
func (e Editor) Annotate(ctx context.Context, resourceVersion, key string, value *string) (*unstructured.Unstructured, error) {
	var patch mergePatch
	patch.Metadata.Annotations = map[string]*string{key: value}
	return e.patch(ctx, resourceVersion, patch, meta.ClaimManager)
}

// SetVersions gives the CRD the spec.versions of another, which raises or lifts a write fence. It does not wait for the
// server, since discovery does not show a fence. It is a patch, because whoever may install a CRD may patch it.
func (e Editor) SetVersions(ctx context.Context, resourceVersion string, from *meta.CRD) (*unstructured.Unstructured, error) {
	var patch mergePatch
	patch.Spec.Versions = crdschema.Storable(from).Spec.Versions
	return e.patch(ctx, resourceVersion, patch, meta.Manager)
}

// SetStoredVersions replaces status.storedVersions. The caller must have migrated every object out of the other versions.
func (e Editor) SetStoredVersions(ctx context.Context, resourceVersion string, versions ...string) error {
	var patch mergePatch
	patch.Status.StoredVersions = versions
	_, err := e.patch(ctx, resourceVersion, patch, meta.ClaimManager, "status")
	return err
}

// ReturnFields gives the fields that Dunnage has written back to the field manager of the CRD's
// installer, whose next server-side apply would otherwise meet a conflict.
func (e Editor) ReturnFields(ctx context.Context) error {
	return e.Edit(ctx, func(live Live) error {
		entries, changed := fields.TransferToInstaller(live.CRD)
		if !changed {
			return nil
		}
		var patch mergePatch
		patch.Metadata.ManagedFields = &entries
		_, err := e.patch(ctx, live.CRD.GetResourceVersion(), patch, meta.Manager)
		return err
	})
}

// patch returns the outline of what it has written.
func (e Editor) patch(
	ctx context.Context, resourceVersion string, patch mergePatch, manager string, subresource ...string,
) (*unstructured.Unstructured, error) {
	patch.Metadata.ResourceVersion = resourceVersion
	data, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	options := metav1.PatchOptions{FieldManager: manager}
	var written *meta.CRD
	err = send(ctx, e.SendWrite, func(ctx context.Context) (err error) {
		written, err = e.Cluster.CRDs.Patch(ctx, e.Name, types.MergePatchType, data, options, subresource...)
		return err
	})
	if err != nil {
		return nil, err
	}
	return kube.Outline(written), nil
}
