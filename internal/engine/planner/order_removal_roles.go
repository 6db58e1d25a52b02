package planner

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// role is what one of the release's leaving objects is to the others. It selects the object's phase in removalPhases.
type role int

const (
	adopted             role = iota // An adopted object, which is restored and not deleted.
	customResource                  // A custom resource, which needs its controller for its clean-up.
	finalized                       // A built-in object with some controller's finalizer.
	hookCustomResource              // A custom resource that a pre-delete hook has made.
	consumer                        // A workload that mounts a Secret or ConfigMap which a producer makes.
	producer                        // A custom resource of another of the release's controllers, such as a Certificate.
	outsideProducer                 // A producer whose controller is not in the release.
	definition                      // A CRD.
	definitionOfOrphans             // A CRD whose custom resources go only after their controller.
	serviceCaller                   // A webhook configuration or an APIService.
	workload
	aggregatedRole // A ClusterRole whose rules Kubernetes collects from other ClusterRoles.
	permission     // A ServiceAccount, a role or a binding.
	hookLeftover
	claimedCRD // A CRD that stays, and loses the release's claim.
	namespace
	releaseNamespace
	other
)

// addLeavingItems adds a step for each of the release's objects that leaves and has none yet, and returns the steps by role.
func (o *orderer) addLeavingItems() map[role][]string {
	for _, item := range o.Items {
		if item.Action == plan.Forget {
			o.addFor(item, "forget", plan.Forget, model.Forget{Item: item, Shared: isShared(o.Decisions, item)})
		}
	}
	if o.TopologyBefore == nil {
		return nil
	}
	steps, needs := map[role][]string{}, o.needsOfWorkloads()
	for _, item := range o.Items {
		needsStep := item.Action.Writes() && item.Action != plan.RunHook && item.Action != plan.Orphan
		if item.Leaving() && needsStep && !o.Has(stepID("remove", item.Ref)) {
			r := o.roleOf(item, needs)
			steps[r] = append(steps[r], o.addRemoval(item))
		}
	}
	return steps
}

func (o *orderer) addRemoval(item *model.Item) string {
	var job model.Job = model.Delete{Item: item}
	switch {
	case item.Action == plan.Unclaim:
		job = model.Unclaim{Item: item}
	case item.Action == plan.Restore:
		job = model.Restore{Item: item}
	case meta.IsNamespace(item.Ref):
		job = model.DeleteNamespace{Item: item, Check: namespaceCheck(o.Decisions, item)}
	}
	step := o.addFor(item, "remove", item.Action, job)
	step.Notes, step.Changes = item.Notes, o.shownChanges[item]
	return step.ID
}

// roleOf returns the role of a leaving item. The first case that applies wins.
func (o *orderer) roleOf(item *model.Item, needs workloadNeeds) role {
	ref := item.Ref
	if r, known := needs.roles[ref]; known && item.Action == plan.Delete && !o.Orphans() {
		return r
	}
	runsLast := o.Has(stepID("post-delete", ref))
	runsAsHook := runsLast || o.Has(stepID("pre-delete", ref))
	wasHook := item.Entry != nil && item.Entry.Hook
	callsService := meta.IsWebhookConfiguration(ref) || meta.IsAPIService(ref)
	switch {
	case item.Action == plan.Restore:
		return adopted
	case item.Action == plan.Unclaim:
		return claimedCRD
	case item == o.ReleaseNamespace():
		return releaseNamespace
	case meta.IsNamespace(ref):
		return namespace
	case meta.IsCRD(ref) && o.Orphans():
		return definitionOfOrphans
	case meta.IsCRD(ref):
		return definition
	case meta.IsCustomResource(ref) && !runsAsHook:
		return customResource
	case meta.IsCustomResource(ref) && !runsLast:
		return hookCustomResource
	case callsService && !runsLast:
		return serviceCaller
	case runsAsHook, wasHook:
		return hookLeftover
	case meta.IsWorkload(ref):
		return workload
	case item.Meta != nil && hasControllerFinalizer(item.Meta) && !needs.objects.Has(ref):
		return finalized
	case meta.Is(ref, meta.RBAC, "ClusterRole") && item.Live != nil && item.Live.Object["aggregationRule"] != nil:
		return aggregatedRole
	case model.GrantsPermissions(ref):
		return permission
	}
	return other
}

// workloadNeeds is what must outlast the release's workloads.
type workloadNeeds struct {
	// objects are what the workloads run on, and the Services through which the API server calls them.
	// These are deleted after the workloads, even if they have a finalizer.
	objects sets.Set[bundle.Ref]
	// roles has the producers of what a deleted workload mounts, and the workloads that must go before those.
	roles map[bundle.Ref]role
}

func (o *orderer) needsOfWorkloads() workloadNeeds {
	needs := workloadNeeds{objects: o.calledServices(), roles: map[bundle.Ref]role{}}
	for _, workload := range o.TopologyBefore.Workloads {
		needs.objects.Insert(slices.Concat(workload.Mounts(), workload.RBACObjects(), []bundle.Ref{workload.Account()})...)
		if isDeleted(o.ByRef[workload.Ref]) {
			o.assignProducerRoles(workload, needs.roles)
		}
	}
	return needs
}

// calledServices returns the Services that the API server calls for admission, aggregation or conversion.
func (o *orderer) calledServices() sets.Set[bundle.Ref] {
	services := sets.New[bundle.Ref]()
	for _, caller := range o.ServiceCallers {
		service, _ := topology.ServiceOf(caller)
		services.Insert(service)
		for _, webhook := range topology.WebhooksOf(caller) {
			services.Insert(webhook.Service)
		}
	}
	for _, crd := range o.CRDs {
		service, _ := meta.ConversionService(crd)
		services.Insert(service)
	}
	for _, kind := range o.Removal.ByKind {
		service, _ := meta.ConversionService(kind.CRD)
		services.Insert(service)
	}
	return services
}

// assignProducerRoles has a deleted workload go before the custom resources that produce what it mounts.
func (o *orderer) assignProducerRoles(workload *topology.Workload, roles map[bundle.Ref]role) {
	for _, ref := range o.TopologyBefore.Producers(workload) {
		item := o.ByRef[ref]
		if !isDeleted(item) {
			continue
		}
		controllers := o.TopologyBefore.Controllers(item.Resource().GroupResource(), ref.Namespace)
		switch {
		case slices.Contains(controllers, workload):
			// The producer goes first after all. Only this workload can clear its finalizer, and a running Pod keeps what it has mounted.
		case len(controllers) > 0:
			roles[ref], roles[workload.Ref] = producer, consumer
		case o.CRDItem(item.Kind) == nil:
			roles[ref] = outsideProducer
		}
	}
}
