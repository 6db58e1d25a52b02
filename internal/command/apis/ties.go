package apis

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// relatedKinds has the kinds that a release provides, controls or uses, and what provides each.
type relatedKinds map[schema.GroupKind]plan.API

func (s *survey) relatedKinds(ctx context.Context, release plan.Release) (relatedKinds, error) {
	desired, err := engine.Open(s.c, release).Desired(ctx, s.kinds)
	if err != nil {
		return nil, err
	}
	if desired.Damage.Any() {
		s.unread = append(s.unread, fmt.Sprintf("%s: %s", release, desired.Damage.Causes[0]))
	}
	t := relatedKinds{}
	s.addShipped(t, desired)
	s.addRegistered(t, desired)
	for _, item := range desired.Items {
		wanted := item.Desired != nil || desired.Damage.LastBundle
		if meta.IsCustomResource(item.Ref) && wanted {
			s.use(t, item.Ref.GroupKind())
		}
	}
	return t, nil
}

// claims returns the releases whose bundles have a kind's CRD.
func (s *survey) claims(kind schema.GroupKind) []plan.Release {
	if crd := s.crds[s.kinds.Kinds[kind].CRDName()]; crd != nil {
		return meta.Claims(crd)
	}
	return nil
}

// use adds a kind that something other than the release provides. It does nothing if the kind is in t already.
func (s *survey) use(t relatedKinds, kind schema.GroupKind) {
	if _, known := t[kind]; known {
		return
	}
	api := plan.API{Provider: plan.ByOther, Releases: s.claims(kind)}
	if len(api.Releases) > 0 {
		api.Provider = plan.ByRelease
	}
	t[kind] = api
}

// addShipped adds the kinds of the release's CRDs and APIServices.
func (s *survey) addShipped(t relatedKinds, desired *model.Desired) {
	for _, item := range desired.Items {
		for _, kind := range s.definedBy(item) {
			if item.Entry == nil {
				s.use(t, kind) // The CRD existed before the release, which uses it without managing it.
				continue
			}
			api := plan.API{Provider: plan.ByBundle, Releases: s.claims(kind)}
			if !slices.Contains(api.Releases, desired.Release) {
				api.Releases = append(api.Releases, desired.Release)
			}
			t[kind] = api
		}
	}
}

func (s *survey) definedBy(item *model.DesiredItem) (kinds []schema.GroupKind) {
	if item.CRD != nil {
		return []schema.GroupKind{catalog.OfCRD(item.CRD).GroupKind}
	}
	if !meta.IsCRD(item.Ref) && !meta.IsAPIService(item.Ref) {
		return nil
	}
	version, group, _ := strings.Cut(item.Ref.Name, ".")
	if meta.IsAPIService(item.Ref) && s.kinds.Down[group] != nil {
		kinds = append(kinds, schema.GroupKind{Group: group}) // An empty kind represents the kinds that discovery cannot list.
	}
	for kind, served := range s.kinds.Kinds {
		byCRD := meta.IsCRD(item.Ref) && served.CRDName() == item.Ref.Name
		byAPIService := meta.IsAPIService(item.Ref) && kind.Group == group && served.Serves(version)
		if byCRD || byAPIService {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// addRegistered adds the kinds that the release's workloads register, or only control.
func (s *survey) addRegistered(t relatedKinds, desired *model.Desired) {
	var objects []*unstructured.Unstructured
	for _, item := range desired.Items {
		if item.Desired != nil {
			objects = append(objects, item.Desired.Unstructured)
		}
	}
	index := topology.New(objects)
	for _, kind := range slices.Concat(desired.Bundle.RuntimeKinds, s.servedCustomKinds()) {
		if _, known := t[kind]; known {
			continue
		}
		served, declared := s.kinds.Kinds[kind], slices.Contains(desired.Bundle.RuntimeKinds, kind)
		api := plan.API{Provider: plan.ByController, Releases: []plan.Release{desired.Release}}
		api.Optional = declared && !slices.Contains(desired.Bundle.RequiredKinds, kind)
		if crd := s.crds[served.CRDName()]; crd != nil {
			if w := planner.Registrar(index, crd, desired.Record); w != nil {
				api.Controller = w.Ref
			}
		}
		// The record has the kinds that appeared while a run waited for them.
		registers := declared || api.Controller.Name != "" || slices.Contains(desired.Record.Kinds, kind)
		shippedByAnother := slices.ContainsFunc(s.claims(kind), func(r plan.Release) bool { return r != desired.Release })
		reconciles := func(w *topology.Workload) bool { return w.Reconciles(served.Resource().GroupResource()) }
		switch {
		case registers && !shippedByAnother:
			t[kind] = api
		case registers, slices.ContainsFunc(index.Workloads, reconciles):
			s.use(t, kind)
		}
	}
}

func (s *survey) servedCustomKinds() (kinds []schema.GroupKind) {
	for kind := range s.kinds.Kinds {
		if !meta.BuiltIn(kind.Group) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}
