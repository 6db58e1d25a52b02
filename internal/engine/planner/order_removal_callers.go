package planner

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
)

// A caller is a webhook configuration or an APIService. While it outlives its backend, it fails every request that it intercepts.

// answerersOf returns the Services that a caller calls, and the release's workloads that are behind those now.
func (o *orderer) answerersOf(caller *unstructured.Unstructured) (refs []bundle.Ref) {
	for _, service := range topology.ServicesCalledBy(caller) {
		refs = append(refs, service)
		for _, backend := range o.TopologyBefore.Backends(service) {
			refs = append(refs, backend.Ref)
		}
	}
	return refs
}

// splitCallers divides the steps that remove callers into those of which a backend is among some objects, and the others.
func (o *orderer) splitCallers(steps []string, backends sets.Set[bundle.Ref]) (answered, others []string) {
	for _, id := range steps {
		if caller := o.liveCaller(o.tasks[id].Ref); caller != nil && backends.HasAny(o.answerersOf(caller)...) {
			answered = append(answered, id)
		} else {
			others = append(others, id)
		}
	}
	return answered, others
}

func (o *orderer) liveCaller(ref bundle.Ref) *unstructured.Unstructured {
	if item := o.ByRef[ref]; item != nil && item.Live != nil {
		return item.Live
	}
	hasRef := func(live *unstructured.Unstructured) bool { return bundle.Object{Unstructured: live}.Ref() == ref }
	i := slices.IndexFunc(o.ServiceCallers, hasRef)
	if i < 0 {
		return nil
	}
	return o.ServiceCallers[i]
}

func (o *orderer) objectsOf(steps []string) sets.Set[bundle.Ref] {
	refs := sets.New[bundle.Ref]()
	for _, id := range steps {
		refs.Insert(o.tasks[id].Ref)
	}
	return refs
}

// madeForCustomResources returns what is deleted with a custom resource, such as the Service that an operator has made for it.
func (o *orderer) madeForCustomResources() sets.Set[bundle.Ref] {
	refs := sets.New[bundle.Ref]()
	for _, dependent := range o.Impact.Dependents {
		if !dependent.AtRisk && meta.IsCustomResource(dependent.Target.Ref()) {
			refs.Insert(dependent.Ref())
		}
	}
	return refs
}

// prunedWebhookBeforeBackend prunes a webhook configuration before the run changes its backend, if no webhook
// calls that any more. The new version of the backend is then unlikely to answer.
func prunedWebhookBeforeBackend(o *orderer) {
	if o.Uninstalls {
		return
	}
	stillCalled := sets.New[bundle.Ref]()
	for _, webhook := range o.TopologyAfter.Webhooks {
		stillCalled.Insert(webhook.Service)
	}
	for _, item := range o.Items {
		if !isPrunedConfiguration(item) || stillCalled.HasAll(topology.ServicesCalledBy(item.Live)...) {
			continue
		}
		for _, backend := range o.answerersOf(item.Live) {
			if write := o.written(backend); write != "" {
				o.Soft(write, o.addRemoval(item), item.Ref.String()+" is removed")
			}
		}
	}
}

func isPrunedConfiguration(item *model.Item) bool {
	return isDeleted(item) && !item.IsHook() && item.Live != nil && meta.IsWebhookConfiguration(item.Ref)
}

func appendNew[T comparable](list []T, more ...T) []T {
	for _, element := range more {
		if !slices.Contains(list, element) {
			list = append(list, element)
		}
	}
	return list
}
