// Package writer makes every write to an object that a release does not manage.
//
// The API server stores a custom resource anew on any write, even one that changes only metadata. It converts the object to
// the version of the request, and from that to the storage version, and each conversion may drop fields. So a Writer chooses
// the version itself, and makes no write before it has found out what that write would drop.
package writer

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/endpoints/discovery"

	"dunnage.dev/dunnage/internal/crd/conversion"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Tolerance is what a write may drop. All but the zero value are for objects that are in a backup.
type Tolerance int

// The tolerances.
const (
	LoseNothing Tolerance = iota
	LoseStatus
	LoseAnything
)

// Options are the settings of a Writer.
type Options struct {
	// Manager is the field manager of the writes.
	Manager   string
	Tolerance Tolerance
	// Version, if set, is the one that all writes go through.
	Version string
	// Project, if set, returns a view of an object without the values that the caller
	// is about to replace or delete. A conversion webhook may drop those.
	Project func(*unstructured.Unstructured) *unstructured.Unstructured
}

// Writer writes the objects of one kind, under its CRD as that was when the Writer was made. It is safe for concurrent use.
type Writer struct {
	Options
	cluster *kube.Cluster
	kind    catalog.Kind
	// crd is nil if the kind has none, or if the user may not read it.
	crd *meta.CRD
	// custom is false for a built-in or aggregated kind, whose server converts with no loss.
	custom bool
	// storage is empty if it is not known.
	storage string
	schemas conversion.Schemas
	webhook *conversion.Webhook
	// judges has a Judge for each version, which tells what that version prunes if the CRD has no conversion webhook.
	judges map[string]func() (*crdschema.Judge, error)

	// safe has the UIDs of the objects that lose nothing in a write through the storage version.
	// An object stays safe, since a write by any other client stores it in that version too.
	safe sync.Map
	// managers has, by UID, the managedFields from before a write, until RestoreFieldManagers has restored them.
	managers sync.Map
}

// ForCRD returns a Writer for the custom resources of a CRD. It makes no request.
func ForCRD(c *kube.Cluster, crd *meta.CRD, options Options) *Writer {
	w := newWriter(c, catalog.OfCRD(crd), crd, options)
	w.custom, w.storage = true, meta.StorageVersion(crd)
	w.judges = map[string]func() (*crdschema.Judge, error){}
	for _, version := range crd.Spec.Versions {
		w.judges[version.Name] = sync.OnceValues(func() (*crdschema.Judge, error) { return judgeOf(crd, version.Name) })
	}
	return w
}

// Open returns a Writer for any kind.
func Open(ctx context.Context, c *kube.Cluster, kind catalog.Kind, options Options) (*Writer, error) {
	if meta.BuiltIn(kind.Group) {
		return newWriter(c, kind, nil, options), nil
	}
	crd, err := c.CRD(ctx, kind.CRDName())
	switch {
	case err == nil:
		return ForCRD(c, crd, options), nil
	case apierrors.IsNotFound(err):
		return newWriter(c, kind, nil, options), nil
	case apierrors.IsForbidden(err):
		w := newWriter(c, kind, nil, options)
		w.custom = true
		return w, w.discoverVersions(ctx)
	}
	return nil, fmt.Errorf("read CRD %s: %w", kind.CRDName(), err)
}

func newWriter(c *kube.Cluster, kind catalog.Kind, crd *meta.CRD, options Options) *Writer {
	schemas := conversion.SchemasOf(crd)
	return &Writer{Options: options, cluster: c, kind: kind, crd: crd, schemas: schemas, webhook: conversion.NewWebhook(c, crd, schemas)}
}

// discoverVersions finds the served versions and the storage version without the CRD.
// Discovery, which everyone may read, has a hash of the storage version if that is served.
func (w *Writer) discoverVersions(ctx context.Context) error {
	served, err := w.cluster.Catalog(ctx)
	if err != nil {
		return fmt.Errorf("read the cluster's kinds: %w", err)
	}
	if kind, ok := served.Kinds[w.kind.GroupKind]; ok {
		w.kind = kind
	}
	resources, err := w.cluster.Resources(ctx, w.kind.Resource().GroupVersion())
	if err != nil {
		return fmt.Errorf("discover the storage version of %s: %w", w.kind.CRDName(), err)
	}
	for _, version := range w.kind.Versions {
		hash := discovery.StorageVersionHash(w.kind.Group, version, w.kind.Kind)
		if slices.ContainsFunc(resources, func(r metav1.APIResource) bool { return r.StorageVersionHash == hash }) {
			w.storage = version
		}
	}
	return nil
}

// Pool opens one Writer for each kind that it is asked for. It is safe for concurrent use.
type Pool struct {
	Cluster *kube.Cluster
	// Options returns the settings for a kind.
	Options func(catalog.Kind) Options

	mu      sync.Mutex
	writers map[schema.GroupKind]*Writer
}

// For returns the Writer of a kind.
func (p *Pool) For(ctx context.Context, kind catalog.Kind) (*Writer, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.writers[kind.GroupKind]; w != nil {
		return w, nil
	}
	w, err := Open(ctx, p.Cluster, kind, p.Options(kind))
	if err != nil {
		return nil, err
	}
	if p.writers == nil {
		p.writers = map[schema.GroupKind]*Writer{}
	}
	p.writers[kind.GroupKind] = w
	return w, nil
}

// BestVersion returns the served version that is the least likely to need a conversion.
func (w *Writer) BestVersion() string {
	if w.kind.Serves(w.storage) {
		return w.storage
	}
	return w.kind.Resource().Version
}

// Get reads an object through a version, and returns nil if it has been deleted. A version that is not served is an
// error: to take that for a deletion would leave the object out of a migration.
func (w *Writer) Get(ctx context.Context, object metav1.Object, version string) (*unstructured.Unstructured, error) {
	return w.cluster.Get(ctx, w.kind.At(version), object.GetNamespace(), object.GetName())
}

// view returns an object as a version shows it, with no request if it was read through that version.
func (w *Writer) view(ctx context.Context, object metav1.Object, version string) (*unstructured.Unstructured, error) {
	if whole, ok := object.(*unstructured.Unstructured); ok && versionOf(whole) == version {
		return whole, nil
	}
	return w.Get(ctx, object, version)
}

func versionOf(object *unstructured.Unstructured) string { return object.GroupVersionKind().Version }

// Patch is a change to an object's metadata, or no change at all. It must mean the same in every version.
type Patch struct {
	Type types.PatchType
	Data []byte
}

// Operation is one step of a JSON patch.
type Operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// JSONPatch returns the Patch that makes these operations.
func JSONPatch(operations ...Operation) (Patch, error) {
	data, err := json.Marshal(operations)
	return Patch{Type: types.JSONPatchType, Data: data}, err
}

// Unchanged is a patch that only makes the server encode an object anew. If the bytes come out the same, the server skips the write.
func Unchanged() Patch { return Patch{Type: types.MergePatchType, Data: []byte("{}")} }

// Patch writes an object, unless that would drop more than is tolerated. It returns nil if the object has been deleted.
func (w *Writer) Patch(ctx context.Context, object metav1.Object, patch Patch) (*unstructured.Unstructured, error) {
	version, err := w.safeVersion(ctx, object)
	if err != nil {
		return nil, err
	}
	return w.send(ctx, object, version, patch, false)
}

// Preview returns an object as a patch through the object's own version would leave it, or nil if it has been deleted.
func (w *Writer) Preview(ctx context.Context, object *unstructured.Unstructured, patch Patch) (*unstructured.Unstructured, error) {
	return w.send(ctx, object, versionOf(object), patch, true)
}

func (w *Writer) send(ctx context.Context, object metav1.Object, version string, patch Patch, dryRun bool,
	subresource ...string) (*unstructured.Unstructured, error) {
	resource := w.kind.At(version)
	options := metav1.PatchOptions{FieldManager: w.Manager, DryRun: dryRunOption(dryRun)}
	written, err := kube.Fetch(ctx, func() (*unstructured.Unstructured, error) {
		return w.cluster.Dynamic.Resource(resource).Namespace(object.GetNamespace()).
			Patch(ctx, object.GetName(), patch.Type, patch.Data, options, subresource...)
	})
	if len(subresource) == 0 && kube.Deleted(err, resource) {
		return nil, nil
	}
	return written, err
}

func dryRunOption(dryRun bool) []string {
	if dryRun {
		return []string{metav1.DryRunAll}
	}
	return nil
}
