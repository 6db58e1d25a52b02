// Package observe reads from the cluster what the planner needs to decide, in
// as few round trips as it can. It writes nothing.
package observe

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// Read returns each item's live object, the CRDs of their kinds, and the records of the
// releases that label or claim one. What cannot be read is noted in the item's observation.
func Read(ctx context.Context, c *kube.Cluster, desired *model.Desired) (*model.Observed, error) {
	r := newReader(c, desired)
	r.needsFull, r.needsPods = r.planNeedsFull, r.mayHaveStuckPod
	return r.read(ctx)
}

// ReadWithStatus is Read for a caller that needs every object's status.
func ReadWithStatus(ctx context.Context, c *kube.Cluster, desired *model.Desired) (*model.Observed, error) {
	r := newReader(c, desired)
	r.needsPods = isNotReady
	r.needsFull = func(item *model.DesiredItem) bool {
		hasRule := item.Desired != nil && meta.HasRule(item.Desired)
		return hasRule || meta.IsCustomResource(item.Ref) || meta.HasReadiness(item.Ref)
	}
	return r.read(ctx)
}

// reader builds an Observed.
type reader struct {
	c        *kube.Cluster
	desired  *model.Desired
	observed *model.Observed
	items    []*reading
	// needsFull reports whether an item's metadata will not be enough, as far as that is known before anything is read.
	needsFull func(*model.DesiredItem) bool
	// needsPods reports whether the Pods of a workload are needed, once that has been read.
	needsPods func(*reading) bool
}

// reading is a desired item, and what has been found of it so far.
type reading struct {
	*model.DesiredItem
	model.Observation
	// absent is set once a complete list has shown that the object does not exist.
	absent bool
}

func newReader(c *kube.Cluster, desired *model.Desired) *reader {
	r := &reader{c: c, desired: desired}
	r.observed = &model.Observed{Helm: map[plan.Release]*model.HelmRelease{}}
	if desired.HelmNamesake != nil {
		r.observed.Helm[desired.Release] = desired.HelmNamesake
	}
	for _, item := range desired.Items {
		r.items = append(r.items, &reading{DesiredItem: item})
	}
	return r
}

func (r *reader) read(ctx context.Context) (*model.Observed, error) {
	var group errgroup.Group
	group.Go(func() (err error) {
		r.observed.Runtime, err = readRuntime(ctx, r.c)
		return err
	})
	group.Go(func() error { return r.readObjects(ctx) })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	r.readPods(ctx)
	if err := r.readOtherReleases(ctx); err != nil {
		return nil, err
	}
	removesBySource := r.desired.Uninstalls && !r.desired.Recorded
	if r.desired.Adopt || removesBySource {
		if err := r.readInstallers(ctx); err != nil {
			return nil, err
		}
	}
	r.observed.Objects = make(map[bundle.Ref]model.Observation, len(r.items))
	for _, item := range r.items {
		r.observed.Objects[item.Ref] = item.Observation
	}
	return r.observed, nil
}

func (r *reader) readObjects(ctx context.Context) (err error) {
	r.observed.CRDs, err = readCRDs(ctx, r.c, r.crdsOutsideBundle(), nil)
	if err != nil {
		return err
	}
	byKind := map[schema.GroupKind][]*reading{}
	for _, item := range r.items {
		byKind[item.Ref.GroupKind()] = append(byKind[item.Ref.GroupKind()], item)
	}
	concurrently(slices.Collect(maps.Values(byKind)), func(items []*reading) { r.readKind(ctx, items) })
	if err := context.Cause(ctx); err != nil {
		return err
	}
	liveCRDs := slices.DeleteFunc(slices.Clone(r.items), func(item *reading) bool { return !meta.IsCRD(item.Ref) || item.Live == nil })
	parsed, err := kube.Map(ctx, liveCRDs, func(item *reading) (*meta.CRD, error) { return r.inspectCRD(ctx, item) })
	if err != nil {
		return err
	}
	for _, crd := range parsed {
		r.observed.CRDs[crd.Name] = crd
	}
	for _, item := range r.items {
		wasCreated := item.Entry != nil && item.Entry.UID != ""
		if crd := r.observed.CRDs[item.Kind.CRDName()]; crd != nil && len(item.Kind.Versions) == 0 && wasCreated {
			item.ReadErr = fmt.Errorf("the CRD %s exists, and is not served", crd.Name)
		}
	}
	return nil
}

// inspectCRD parses a live CRD and, if the bundle changes it, notes whether it has custom resources.
func (r *reader) inspectCRD(ctx context.Context, item *reading) (*meta.CRD, error) {
	crd, err := crdschema.Parse(item.Live)
	if err != nil {
		return nil, err
	}
	unchanged := item.Desired == nil || item.Matches(item.Meta)
	if unchanged || !r.desired.MayNarrowAtOnce() || meta.ConversionWebhook(crd) != nil {
		return crd, nil
	}
	page, err := kube.Fetch(ctx, func() (*metav1.PartialObjectMetadataList, error) {
		return r.c.Metadata.Resource(kube.Resource(crd, meta.StorageVersion(crd))).List(ctx, metav1.ListOptions{Limit: 1})
	})
	item.Empty = err == nil && len(page.Items) == 0 && page.Continue == "" // The scan reports why a list fails.
	return crd, context.Cause(ctx)
}

// planNeedsFull reports whether the planner will need more of an item than its metadata.
func (r *reader) planNeedsFull(item *model.DesiredItem) bool {
	ref := item.Ref
	switch {
	case item.IsHook():
		mayBeAdopted := r.desired.Adopt && item.Entry == nil
		return meta.ContainsData(ref) || mayBeAdopted
	case item.Desired == nil:
		// To plan a removal takes the specs of workloads, roles and webhooks, but no data.
		isData := meta.IsCustomResource(ref) || meta.Is(ref, "", "Secret", "ConfigMap")
		hasUniqueValue := topology.IsRoute(ref)
		return !isData || hasUniqueValue || r.desired.Originals[ref] != nil
	case meta.HasRule(item.Desired):
		return true
	case item.Entry == nil, item.Entry.FieldsHash == "", item.Entry.Content.Digest != item.Desired.Digest:
		return true // The object is new, has changed, or its last apply did not finish, so it has to be compared.
	case meta.IsCustomResource(ref) && item.Provider != nil && item.Provider.CRD != nil:
		return meta.ReportsReady(item.Provider.CRD, item.Version)
	case meta.IsCustomResource(ref):
		return meta.ReportsReady(r.observed.CRDs[item.Kind.CRDName()], item.Version)
	}
	return meta.HasReadiness(item.Ref) && !meta.IsCRD(item.Ref)
}

// crdsOutsideBundle names the CRDs of the items' kinds that the bundle does not have.
func (r *reader) crdsOutsideBundle() []string {
	names := sets.New[string]()
	for _, item := range r.items {
		if meta.IsCustomResource(item.Ref) && item.Provider == nil && item.Kind.Plural != "" {
			names.Insert(item.Kind.CRDName())
		}
	}
	return sets.List(names)
}

// readCRDs returns CRDs by name, and makes no request for a known one. It leaves out one that is absent or forbidden.
func readCRDs(ctx context.Context, c *kube.Cluster, names []string, known map[string]*meta.CRD) (map[string]*meta.CRD, error) {
	found, err := kube.Map(ctx, names, func(name string) (*meta.CRD, error) {
		if crd := known[name]; crd != nil {
			return crd, nil
		}
		crd, err := c.CRD(ctx, name)
		if absentOrForbidden(err) {
			return nil, nil
		}
		return crd, err
	})
	if err != nil {
		return nil, fmt.Errorf("read CRDs: %w", err)
	}
	byName := map[string]*meta.CRD{}
	for _, crd := range found {
		if crd != nil {
			byName[crd.Name] = crd
		}
	}
	return byName, nil
}
