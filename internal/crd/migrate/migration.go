package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/crd/change"
	"dunnage.dev/dunnage/internal/crd/stream"
	"dunnage.dev/dunnage/internal/crd/writer"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
)

// manager is the field manager of a rewrite. No entry of its own is left on an object.
const manager = "dunnage-migrate"

// migration is the work on one CRD, as it was at one generation.
type migration struct {
	cluster *kube.Cluster
	editor  change.Editor
	crd     *meta.CRD
	opts    Options
	storage string
	// retiring, if set, limits the work to the managedFields entries of these versions.
	retiring []string
	// resource is what objects are read and written through.
	resource schema.GroupVersionResource
	writer   *writer.Writer
	// target is the version that managedFields entries move to.
	target string
	// resume is how far an earlier, unfinished migration got.
	resume checkpoint
	// severalServers is set unless the cluster is known to have one API server.
	severalServers bool
	// predictor is set by the check, which comes before any write.
	predictor *predictor

	// mu guards shapes, which caches the translations of managedFields.
	mu     sync.Mutex
	shapes map[shapeKey]*shape
}

func newMigration(c *kube.Cluster, crd *meta.CRD, retiring []string, opts Options) (*migration, error) {
	m := &migration{
		cluster: c, editor: change.Editor{Cluster: c, Name: crd.Name, Locked: true}, crd: crd, opts: opts,
		storage: meta.StorageVersion(crd), retiring: retiring, shapes: map[shapeKey]*shape{},
	}
	leaving := func(version string) bool {
		if version == m.storage {
			return false
		}
		return slices.Contains(retiring, version) || slices.Contains(crd.Status.StoredVersions, version)
	}
	// Objects are read and written through the storage version if it is served, and otherwise through one that stays.
	var through string
	for _, v := range crd.Spec.Versions {
		better := through == "" || v.Storage || leaving(through)
		if v.Served && better {
			through = v.Name
		}
	}
	if through == "" {
		return nil, fmt.Errorf("cannot reach the objects of %s: it serves none of its versions", crd.Name)
	}
	m.resource, m.target = kube.Resource(crd, through), m.storage
	// A migration is preceded by a backup, so it may drop status fields.
	options := writer.Options{Manager: manager, Version: through, Tolerance: writer.LoseStatus, Project: opts.Project}
	if opts.AcceptLoss {
		options.Tolerance = writer.LoseAnything
	}
	m.writer = writer.ForCRD(c, crd, options)
	// Only a served version can be asked what a field is called in it.
	if meta.ConversionWebhook(crd) != nil && !leaving(through) {
		m.target = through
	}
	if retiring == nil {
		m.resume = checkpointOf(crd)
	}
	return m, nil
}

// needs reports whether an object has to be written.
func (m *migration) needs(obj metav1.Object) bool {
	awaitsRewrite := m.retiring == nil && !m.resume.covers(obj)
	return awaitsRewrite || m.hasStaleEntries(obj)
}

func (m *migration) ref(obj metav1.Object) bundle.Ref {
	return bundle.Ref{Group: m.crd.Spec.Group, Kind: m.crd.Spec.Names.Kind, Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

// each calls fn for every object, concurrently. If onPage is set, each waits for
// the calls of every full page to finish, and passes it that page's last object.
func (m *migration) each(ctx context.Context, fn func(context.Context, *unstructured.Unstructured) error,
	onPage func(metav1.Object)) error {
	return stream.FanOut(ctx, m.width(), func(ctx context.Context, workers *stream.Workers) error {
		seen := 0
		err := stream.Each(ctx, m.cluster, m.resource, func(obj *unstructured.Unstructured) error {
			workers.Go(func() error {
				if err := fn(ctx, obj); err != nil {
					return fmt.Errorf("%s: %w", m.ref(obj), err)
				}
				return nil
			})
			seen++
			if seen%kube.PageSize == 0 && onPage != nil && workers.Drain() {
				onPage(obj)
			}
			return ctx.Err()
		})
		if err != nil {
			return fmt.Errorf("list %s: %w", m.crd.Name, err)
		}
		return nil
	})
}

// width is how many objects are worked on at once. Writes that are known to call no webhook burden only the API server.
func (m *migration) width() int {
	if m.predictor != nil && m.predictor.sparedNearlyAll() {
		return 2 * stream.WriteWidth
	}
	return stream.WriteWidth
}

// errFound ends the list of hasAny.
var errFound = errors.New("found")

// hasAny reports whether the metadata of any object meets a condition. That costs a fraction of a pass over the whole objects.
func (m *migration) hasAny(ctx context.Context, condition func(metav1.Object) bool) (bool, error) {
	err := m.cluster.ListMetadata(ctx, kube.Selection{Resource: m.resource}, func(obj *metav1.PartialObjectMetadata) error {
		if condition(obj) {
			return errFound
		}
		return nil
	})
	if err != nil && !errors.Is(err, errFound) {
		return false, fmt.Errorf("list %s: %w", m.crd.Name, err)
	}
	return err != nil, nil
}

// get reads an object again, and returns nil if it has been deleted.
func (m *migration) get(ctx context.Context, obj metav1.Object) (*unstructured.Unstructured, error) {
	return m.writer.Get(ctx, obj, m.resource.Version)
}
