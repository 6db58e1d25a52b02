// Package observe reads from the cluster what the planner needs to decide, in
// as few round trips as it can. It writes nothing.
package observe

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"

	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Items reads each item's live object, the CRDs of their kinds, and the records
// of the releases that label or claim one. What cannot be read is noted on its item.
func Items(ctx context.Context, c *kube.Cluster, s *work.State) error {
	return readItems(ctx, c, s, func(item *work.Item) bool { return needsWhole(s, item) })
}

// Whole is Items for a caller that needs every object's status.
func Whole(ctx context.Context, c *kube.Cluster, s *work.State) error {
	return readItems(ctx, c, s, func(item *work.Item) bool {
		return meta.IsInstance(item.Ref) || meta.HasReadiness(item.Ref) || item.Want != nil && meta.HasRule(item.Want)
	})
}

func readItems(ctx context.Context, c *kube.Cluster, s *work.State, whole func(*work.Item) bool) error {
	var beside errgroup.Group
	beside.Go(func() error { return sandbox(ctx, c, s) })
	if err := definitions(ctx, c, s); err != nil {
		_ = beside.Wait() // The first error says enough.
		return err
	}
	byKind := map[schema.GroupKind][]*work.Item{}
	for _, item := range s.Items {
		byKind[item.Ref.GroupKind()] = append(byKind[item.Ref.GroupKind()], item)
	}
	r := &reader{c: c, s: s, whole: whole, slots: make(chan struct{}, kube.Width)}
	for _, items := range byKind {
		beside.Go(func() error { r.kind(ctx, items); return context.Cause(ctx) })
	}
	if err := beside.Wait(); err != nil {
		return err
	}
	for _, item := range s.Items {
		if meta.IsCRD(item.Ref) && item.Live != nil {
			crd, err := crdschema.Parse(item.Live)
			if err != nil {
				return err
			}
			s.CRDs[crd.Name] = crd
		}
	}
	for _, item := range s.Items {
		if crd := s.CRDs[item.Kind.CRDName()]; crd != nil && len(item.Kind.Versions) == 0 && item.Entry != nil && item.Entry.UID != "" {
			item.ReadErr = fmt.Errorf("the CRD %s exists, and is not served", crd.Name)
		}
	}
	return others(ctx, c, s)
}

// needsWhole reports whether an item's metadata is not enough, as far as is known before that is read.
func needsWhole(s *work.State, item *work.Item) bool {
	switch ref := item.Ref; {
	case item.IsHook():
		return meta.HoldsData(ref) || s.Adopt && item.Entry == nil
	case item.Want == nil:
		return s.Originals[ref] != nil || !meta.IsInstance(ref) && !meta.Is(ref, "", "Secret", "ConfigMap")
	case meta.HasRule(item.Want), item.Entry == nil || item.Entry.Fields == "" || item.Entry.Content.Digest != item.Want.Digest:
		return true
	case meta.IsInstance(ref):
		return meta.ReportsReady(s.Definition(item), item.Version)
	}
	return meta.HasReadiness(item.Ref) && !meta.IsCRD(item.Ref)
}

// definitions reads the CRDs of the kinds whose CRD the bundle does not hold.
func definitions(ctx context.Context, c *kube.Cluster, s *work.State) error {
	var names []string
	for _, item := range s.Items {
		if meta.IsInstance(item.Ref) && item.Provider == nil && item.Kind.Plural != "" {
			names = append(names, item.Kind.CRDName())
		}
	}
	slices.Sort(names)
	return crds(ctx, c, s, slices.Compact(names))
}

// crds reads those of the CRDs that have not been read. One that is absent or forbidden stays unknown.
func crds(ctx context.Context, c *kube.Cluster, s *work.State, names []string) error {
	if s.CRDs == nil {
		s.CRDs = map[string]*meta.CRD{}
	}
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return s.CRDs[name] != nil })
	found, err := kube.Map(ctx, names, func(name string) (*meta.CRD, error) {
		crd, err := c.CRD(ctx, name)
		if outOfSight(err) {
			return nil, nil
		}
		return crd, err
	})
	if err != nil {
		return fmt.Errorf("read CRDs: %w", err)
	}
	for _, crd := range found {
		if crd != nil {
			s.CRDs[crd.Name] = crd
		}
	}
	return nil
}
