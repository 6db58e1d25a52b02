package planner

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// role is what one of the release's leaving objects is to the others. It selects the object's phase in removalPhases.
type role int

const (
	adopted             role = iota // It is restored to what it was, and not deleted.
	customResource                  // It needs its controller in order to go.
	finalized                       // A built-in object with some controller's finalizer.
	hookCustomResource              // A custom resource that a pre-delete hook has made.
	consumer                        // A workload that mounts what a producer yields.
	producer                        // A custom resource of another of the release's controllers, such as a Certificate.
	outsideProducer                 // The same, of a controller that the release does not have.
	definition                      // A CRD.
	definitionOfOrphans             // A CRD whose custom resources go only after their controller.
	serviceCaller                   // A webhook configuration or an APIService.
	workload
	permission // A ServiceAccount, a role or a binding.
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
	if o.Before == nil {
		return nil
	}
	steps, uses := map[role][]string{}, o.usesOfLeaving()
	for _, item := range o.Items {
		needsStep := item.Action.Writes() && item.Action != plan.RunHook && item.Action != plan.Orphan
		if item.Leaving() && needsStep && !o.Has(stepID("remove", item.Ref)) {
			r := o.roleOf(item, uses)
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
	step.Notes, step.Changes = item.Notes, fields.Show(item.Changes, o.Redactor())
	return step.ID
}

func (o *orderer) roleOf(item *model.Item, u uses) role {
	ref := item.Ref
	if r, known := u.roles[ref]; known && item.Action == plan.Delete && !o.Orphans() {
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
	case meta.IsInstance(ref) && !runsAsHook:
		return customResource
	case meta.IsInstance(ref) && !runsLast:
		return hookCustomResource
	case callsService && !runsLast:
		return serviceCaller
	case runsAsHook, wasHook:
		return hookLeftover
	case meta.IsWorkload(ref):
		return workload
	case item.Meta != nil && len(meta.ControllerFinalizers(item.Meta)) > 0 && !u.objects.Has(ref):
		return finalized
	case model.GrantsPermissions(ref):
		return permission
	}
	return other
}

// uses says what the leaving workloads run on, and are called through.
type uses struct {
	objects sets.Set[bundle.Ref]
	// roles has the custom resources that yield something for a workload, and the workloads that must go before those.
	roles map[bundle.Ref]role
}

func (o *orderer) usesOfLeaving() uses {
	u := uses{sets.New[bundle.Ref](), map[bundle.Ref]role{}}
	for _, caller := range o.ServiceCallers {
		service, _ := topology.ServiceOf(caller)
		u.objects.Insert(service)
		for _, webhook := range topology.WebhooksOf(caller) {
			u.objects.Insert(webhook.Service)
		}
	}
	for _, crd := range o.CRDs {
		service, _ := meta.ConverterService(crd)
		u.objects.Insert(service)
	}
	for _, p := range o.Removal.ByKind {
		service, _ := meta.ConverterService(p.CRD)
		u.objects.Insert(service)
	}
	for _, w := range o.Before.Workloads {
		u.objects.Insert(slices.Concat(w.Mounts(), w.Rights(), []bundle.Ref{w.Account()})...)
		if o.ByRef[w.Ref].Action != plan.Delete {
			continue
		}
		for _, ref := range o.Before.Producers(w) {
			item := o.ByRef[ref]
			crd := o.ByRef[meta.CRDRef(item.Kind.CRDName())]
			controllers := o.Before.Controllers(item.Resource().GroupResource(), ref.Namespace)
			switch {
			case item.Action != plan.Delete, slices.ContainsFunc(controllers, func(c *topology.Workload) bool { return c == w }):
				// Only that workload could clear its finalizer, and a running Pod keeps what it has mounted.
			case len(controllers) > 0:
				u.roles[ref], u.roles[w.Ref] = producer, consumer
			case crd == nil:
				u.roles[ref] = outsideProducer
			}
		}
	}
	return u
}
