package planner

import (
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// A phase is a set of removals that run side by side. Each waits for the one before.
type phase int

const (
	restored phase = iota
	instances
	guardHooks // The pre-delete hooks of the charts that have objects in the next three phases.
	guardedInstances
	dependants
	finalized // Built-in objects with some controller's finalizer.
	preDeleteHooks
	hookInstances
	deadCallers // The callers, when one that does not answer would keep owner references from moving.
	repointed
	migrated
	narrowed
	needers // Workloads that run on an instance of another of the release's controllers.
	needed
	crds
	callers
	workloads
	lateStrays
	repointedAgain
	orphans
	orphanedCRDs
	neededByWorkloads
	rest
	rights
	postDeleteHooks
	hookLeftovers
	unclaimed
	helmRecords
	namespaces
	theRecord
	home
	phases
)

func (p phase) String() string {
	return [phases]string{
		"adopted objects are given back", "the instances", "the pre-delete hooks", "the instances", "the instances' dependants", "the objects with finalizers",
		"the pre-delete hooks", "the hooks' instances", "the webhooks and APIServices", "the owner references",
		"the migrations", "the CRDs are narrowed",
		"the workloads that need an instance", "the instances that workloads need", "the CRDs",
		"the webhooks and APIServices", "the workloads", "the webhooks that workloads registered", "the owner references",
		"the orphans", "the orphans' CRDs", "the instances that workloads need", "the other objects", "the rights", "the post-delete hooks", "what hooks left",
		"the claims on CRDs", "Helm's record", "the namespaces", "the record", "the namespace of the record",
	}[p]
}

// removal puts all that takes something away after all that the bundle wants is
// ready, so that a run which fails has lost nothing.
func removal(o *orderer) {
	var steps [phases][]string
	o.lateStages(&steps)
	o.leavingItems(&steps)
	o.leavingResidents(&steps)
	o.repointLate(&steps)
	if o.Operation == plan.OpDelete {
		o.placeDeleteHooks(&steps)
	}
	if secrets := o.Removal.HelmRecords; len(secrets) > 0 {
		steps[helmRecords] = []string{o.add(plan.Step{ID: "helm-record", Action: plan.Delete, Title: "Helm's record of the release", Count: len(secrets),
			Notes: []string{"so that Helm cannot uninstall or change what is adopted"}}, work.DeleteResidents{Objects: secrets, Final: true})}
	}
	if o.EndsRelease() && len(steps[home]) > 0 && !o.Unrecorded {
		steps[theRecord] = []string{o.add(plan.Step{ID: "record", Action: plan.Delete, Title: "the record of the release"}, work.DropRecord{})}
	}

	first := slices.Concat(o.waits, o.early, []string{"gate:post-" + o.Phase + "-cleared"})
	for _, w := range o.writes {
		if o.Operation != plan.OpDelete {
			first = append(first, w.id)
		}
	}
	before := func() string { return o.gate("ready", "all that stays is ready", first) }
	for p, ids := range steps {
		if len(ids) == 0 {
			continue
		}
		gate := before()
		for _, id := range ids {
			if gate != "" {
				o.Hard(id, gate, o.tasks[gate].Title)
			}
		}
		before = func() string {
			switch phase(p) {
			case guardHooks:
				return o.chainOf("pre-delete", "guards", ids)
			case preDeleteHooks:
				return o.chainOf("pre-delete", "pre-delete", ids)
			case postDeleteHooks:
				return o.chain("post-delete")
			}
			return o.gate(stepName(p), phase(p).String(), ids)
		}
		if slices.Contains([]phase{guardHooks, preDeleteHooks, postDeleteHooks}, phase(p)) {
			before() // Their order holds even if no phase follows.
		}
	}
}

func stepName(p int) string { return "removal-" + strconv.Itoa(p) }

func (o *orderer) lateStages(steps *[phases][]string) {
	for _, item := range o.Items {
		if item.Route != nil {
			if id := stepID(string(plan.Migrate), item.Ref); o.Has(id) && !item.Route.Early {
				steps[migrated] = append(steps[migrated], id)
			}
			if id := stepID(string(plan.Narrow), item.Ref); o.Has(id) {
				steps[narrowed] = append(steps[narrowed], id)
			}
		}
		if item.Want != nil && item.Original != nil {
			step := o.addFor(item, "restore", plan.Restore, work.Restore{Item: item})
			steps[unclaimed] = append(steps[unclaimed], step.ID)
		}
	}
}

func (o *orderer) leavingItems(steps *[phases][]string) {
	for _, item := range o.Items {
		if item.Action == plan.Forget {
			o.addFor(item, "forget", plan.Forget, work.Forget{Item: item})
		}
	}
	if o.Before == nil {
		return
	}
	uses := o.usesOfLeaving()
	var orphaned work.Orphan
	for _, item := range o.Items {
		switch {
		case !item.Leaving() || o.Has(stepID("remove", item.Ref)):
		case item.Action == plan.Orphan:
			orphaned.Items = append(orphaned.Items, item)
		case item.Action.Writes() && item.Action != plan.RunHook:
			p := o.phaseOf(item, uses)
			steps[p] = append(steps[p], o.addRemoval(item))
		}
	}
	for _, p := range o.Removal.Populations {
		if o.Instances == work.OrphanInstances {
			orphaned.Objects = slices.Concat(orphaned.Objects, p.Dependants, p.Doomed)
		}
	}
	if n := len(orphaned.Items) + len(orphaned.Objects); n > 0 {
		steps[orphans] = []string{o.add(plan.Step{ID: "orphan", Action: plan.Orphan, Title: "instances, with no clean-up", Count: n,
			Notes: []string{"what they made keeps running"}}, orphaned)}
	}
}

func (o *orderer) addRemoval(item *work.Item) string {
	var job work.Job = work.Delete{Item: item}
	switch item.Action {
	case plan.Unclaim:
		job = work.Unclaim{Item: item}
	case plan.Restore:
		job = work.Restore{Item: item}
	}
	step := o.addFor(item, "remove", item.Action, job)
	step.Notes, step.Changes = item.Notes, fields.Show(item.Changes, o.Redactor())
	return step.ID
}

// uses says what the leaving workloads run on, and are called through.
type uses struct {
	objects sets.Set[bundle.Ref]
	// phases has the instances that yield something for a workload, and the workloads that must go before those.
	phases map[bundle.Ref]phase
}

func (o *orderer) usesOfLeaving() uses {
	u := uses{sets.New[bundle.Ref](), map[bundle.Ref]phase{}}
	for _, caller := range o.Callers {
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
				u.phases[ref], u.phases[w.Ref] = needed, needers
			case crd == nil:
				u.phases[ref] = neededByWorkloads
			}
		}
	}
	return u
}

func (o *orderer) phaseOf(item *work.Item, u uses) phase {
	ref := item.Ref
	ranAsHook := o.Has(stepID("pre-delete", ref)) || o.Has(stepID("post-delete", ref))
	if p, ok := u.phases[ref]; ok && item.Action == plan.Delete && o.Instances != work.OrphanInstances {
		return p
	}
	switch {
	case item.Action == plan.Restore:
		return restored
	case item.Action == plan.Unclaim:
		return unclaimed
	case item == o.Home():
		return home
	case meta.IsNamespace(ref):
		return namespaces
	case meta.IsCRD(ref) && o.Instances == work.OrphanInstances:
		return orphanedCRDs
	case meta.IsCRD(ref):
		return crds
	case meta.IsInstance(ref) && !ranAsHook:
		return instances
	case meta.IsInstance(ref) && !o.Has(stepID("post-delete", ref)):
		return hookInstances
	case meta.IsWebhookConfiguration(ref), meta.IsAPIService(ref):
		if !o.Has(stepID("post-delete", ref)) {
			return callers
		}
		return hookLeftovers
	case ranAsHook, item.Entry != nil && item.Entry.Hook:
		return hookLeftovers
	case meta.IsWorkload(ref):
		return workloads
	case item.Meta != nil && len(work.Finalizers(item.Meta)) > 0 && !u.objects.Has(ref):
		return finalized
	case ref.Group == meta.RBAC, meta.Is(ref, "", "ServiceAccount"):
		return rights
	}
	return rest
}

// leavingResidents adds the work on objects that are not the release's.
func (o *orderer) leavingResidents(steps *[phases][]string) {
	for _, p := range o.Removal.Populations {
		ref := meta.CRDRef(p.Kind.CRDName())
		add := func(at phase, verb, title string, objects []work.Resident) {
			if len(objects) > 0 && o.Instances != work.OrphanInstances {
				steps[at] = append(steps[at], o.add(plan.Step{ID: stepID(verb, ref), Action: plan.Delete, Title: tally.Of(len(objects), p.Kind.Kind) + title, Count: len(objects)},
					work.DeleteResidents{Objects: objects}))
			}
		}
		add(instances, "others", " that this release did not create", p.Doomed)
		add(dependants, "dependants", " whose owners are deleted", p.Dependants)
		if p.Detach {
			steps[migrated] = append(steps[migrated], o.add(plan.Step{ID: stepID("detach", ref), Action: plan.Detach, Ref: ref, Count: p.Remaining,
				Notes: []string{"its objects move to " + meta.StorageVersion(p.CRD) + ", which alone stays served, with no conversion webhook"}}, work.Detach{Population: p}))
		}
	}
	for _, stray := range o.Removal.Strays {
		step := plan.Step{ID: stepID("unhook", stray.Ref()), Action: plan.Delete, Ref: stray.Ref(), Notes: []string{"the part that calls a Service of this release"}}
		steps[callers] = append(steps[callers], o.add(step, work.Unhook{Stray: stray}))
		// Its controller may have put it back in its last moments.
		step.ID, step.Action, step.Notes = stepID("unhook-again", stray.Ref()), plan.Wait, nil
		steps[lateStrays] = append(steps[lateStrays], o.add(step, work.Unhook{Stray: stray}))
	}
}
