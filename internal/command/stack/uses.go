package stack

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
)

// relation is a way in which an object of one release uses an object of another.
type relation int

// Where not all relations can be kept without a cycle, the earlier ones win.
const (
	// The user cannot be installed without what it uses. If two releases use each other so, they run as a group.
	livesInNamespace relation = iota
	hasKind
	hasRuntimeKind
	isReadByPods
	callsService
	// The user is better installed second, and need not be.
	replacesObject
	isReconciled
	isIntercepted
	watchesKind
	bindsRole
	sharesCRD
	isLookedUp
	// isStated is no use: the file says that the release needs the other.
	isStated
)

func (r relation) isEssential() bool { return r <= callsService }

// use says that an object of a member uses something of another member.
type use struct {
	relation relation
	object   bundle.Ref
	provider *member
	// provided is the provider's object. It is zero for a kind that the provider's controller registers.
	provided bundle.Ref
}

// reason describes the use in a clause in which "its" is the provider's.
func (u use) reason() string {
	switch u.relation {
	case livesInNamespace:
		return "it has the namespace " + u.provided.Name
	case hasKind:
		return "it defines the kind of " + u.object.String()
	case hasRuntimeKind:
		return "its controller registers the kind of " + u.object.String()
	case callsService:
		return fmt.Sprintf("its %s serves %s", u.provided, u.object)
	case replacesObject:
		return "it gives up " + u.object.String()
	case isLookedUp:
		return "the chart looks up its " + u.provided.String()
	case isReconciled:
		return fmt.Sprintf("its %s is the controller of %s", u.provided, u.object)
	case isIntercepted:
		return fmt.Sprintf("its %s admits %s", u.provided, u.object)
	case watchesKind:
		return fmt.Sprintf("%s watches its %s", u.object, u.provided)
	case sharesCRD:
		return "it also has " + u.provided.String()
	case isStated:
		return statedReason
	}
	return fmt.Sprintf("%s uses its %s", u.object, u.provided)
}

// reasonForRemoval describes the use in a clause in which "its" is the user's.
func (u use) reasonForRemoval() string {
	switch u.relation {
	case isStated:
		return statedReason
	case livesInNamespace:
		return "it is in this release's namespace " + u.provided.Name
	case hasRuntimeKind:
		return fmt.Sprintf("its %s is of a kind that this release registers", u.object)
	}
	return fmt.Sprintf("its %s uses this release's %s", u.object, u.provided)
}

// platform is the objects of all members together.
type platform struct {
	members []*member
	kinds   kinds
	// owners has the first member that has each object.
	owners map[bundle.Ref]*member
	// crds are the members' CRDs, and groups the API groups that the cluster or a member defines.
	crds     []catalog.Kind
	groups   sets.Set[string]
	topology *topology.Index
	webhooks *topology.Chain
}

// findUses fills in each member's uses.
func findUses(members []*member, known kinds) *platform {
	p := &platform{members: members, kinds: known, owners: map[bundle.Ref]*member{}, groups: sets.New[string]()}
	var objects []*unstructured.Unstructured
	for _, m := range members {
		for _, ref := range m.refs() {
			if p.owners[ref] != nil {
				continue
			}
			p.owners[ref], objects = m, append(objects, m.objects[ref].Unstructured)
			if meta.IsCRD(ref) {
				p.crds = append(p.crds, catalog.Defined(m.objects[ref].Unstructured))
			}
		}
	}
	for kind := range known {
		p.groups.Insert(kind.Group)
	}
	p.topology = topology.New(objects)
	p.webhooks = &topology.Chain{Webhooks: p.topology.Webhooks}

	rules := []func(*member, bundle.Object){
		p.useNamespace, p.useKind, p.useRuntimeKind, p.useBackends, p.useWebhooks, p.useRole, p.useSharedObject,
	}
	for _, m := range members {
		p.use(m, livesInNamespace, bundle.Ref{}, meta.NamespaceRef(m.Namespace)) // The record and the lock are there.
		for _, ref := range m.lookedUp {
			p.use(m, isLookedUp, ref, ref) // A password that was copied is right only if its own release has succeeded.
		}
		for _, ref := range m.refs() {
			for _, rule := range rules {
				rule(m, m.objects[ref])
			}
		}
	}
	for _, workload := range p.topology.Workloads {
		p.useFromPods(p.owners[workload.Ref], workload)
	}
	return p
}

// use notes a use, unless what is used belongs to no member or to the user itself.
func (p *platform) use(user *member, how relation, object, provided bundle.Ref) {
	_, isOwn := user.objects[provided]
	if provider := p.owners[provided]; provider != nil && !isOwn {
		user.uses = append(user.uses, use{relation: how, object: object, provider: provider, provided: provided})
	}
}

func (p *platform) useNamespace(m *member, object bundle.Object) {
	if namespace := object.GetNamespace(); namespace != "" {
		p.use(m, livesInNamespace, object.Ref(), meta.NamespaceRef(namespace))
	}
}

func (p *platform) useKind(m *member, object bundle.Object) {
	ref, gvk := object.Ref(), object.GroupVersionKind()
	if !meta.IsCustomResource(ref) {
		return
	}
	resource := p.kinds.resourceOf(object).GroupResource()
	p.use(m, hasKind, ref, meta.CRDRef(resource.String()))
	p.use(m, hasKind, ref, bundle.Ref{Group: meta.Aggregation, Kind: "APIService", Name: gvk.Version + "." + gvk.Group})
	for _, controller := range p.topology.Controllers(resource, ref.Namespace) {
		if controller.Watches(resource) { // A role with every API group, as a deployment tool has, makes nobody a controller.
			p.use(m, isReconciled, ref, controller.Ref)
		}
	}
}

// useRuntimeKind finds the member whose controller registers the kind of a custom resource for which no member has a CRD.
func (p *platform) useRuntimeKind(m *member, object bundle.Object) {
	ref := object.Ref()
	resource := p.kinds.resourceOf(object).GroupResource()
	if !meta.IsCustomResource(ref) || p.owners[meta.CRDRef(resource.String())] != nil {
		return
	}
	providers := slices.DeleteFunc(slices.Clone(p.members), func(other *member) bool {
		return other.bundle == nil || !slices.Contains(other.bundle.RuntimeKinds, ref.GroupKind())
	})
	if _, served := p.kinds[ref.GroupKind()]; !served {
		for _, definer := range p.topology.Definers(ref.Kind) {
			providers = append(providers, p.owners[definer])
		}
	}
	// In an API group that has CRDs, a kind that nobody declares is more likely to be a typo.
	if len(providers) == 0 && !p.groups.Has(ref.Group) {
		for _, registrar := range p.topology.Registrars() {
			if registrar.Watches(resource) {
				providers = append(providers, p.owners[registrar.Ref])
			}
		}
	}
	for _, provider := range providers {
		if provider != m {
			m.uses = append(m.uses, use{relation: hasRuntimeKind, object: ref, provider: provider})
		}
	}
}

// useBackends relates a webhook configuration, an APIService or a CRD with a conversion webhook to the workloads that it calls.
func (p *platform) useBackends(m *member, object bundle.Object) {
	for _, service := range topology.ServicesCalledBy(object.Unstructured) {
		for _, backend := range p.topology.Backends(service) {
			p.use(m, callsService, object.Ref(), backend.Ref)
		}
	}
}

func (p *platform) useWebhooks(m *member, object bundle.Object) {
	p.useWebhooksFor(m, object.Ref(), p.kinds.resourceOf(object), object.GetLabels())
}

// useWebhooksFor relates an object to the webhooks that see it, or its Pods, being created.
func (p *platform) useWebhooksFor(m *member, ref bundle.Ref, resource schema.GroupVersionResource, objectLabels labels.Set) {
	request := topology.Request{Resource: resource, Namespace: ref.Namespace, Creates: true, Labels: objectLabels}
	if namespace := meta.NamespaceRef(ref.Namespace); ref.Namespace != "" {
		// A namespace that no member has may have further labels. A release then meets the webhook as it would on its own.
		request.NamespaceLabels = labels.Set{corev1.LabelMetadataName: ref.Namespace}
		if owner := p.owners[namespace]; owner != nil {
			request.NamespaceLabels = labels.Merge(owner.objects[namespace].GetLabels(), request.NamespaceLabels)
		}
	}
	for _, webhook := range p.webhooks.Intercepting(request) {
		p.use(m, isIntercepted, ref, webhook.Configuration)
		for _, backend := range p.topology.Backends(webhook.Service) {
			p.use(m, isIntercepted, ref, backend.Ref)
		}
	}
}

func (p *platform) useRole(m *member, object bundle.Object) {
	if ref := object.Ref(); meta.Is(ref, meta.RBAC, "RoleBinding", "ClusterRoleBinding") {
		p.use(m, bindsRole, ref, p.topology.RoleOf(ref))
	}
}

// useSharedObject orders members that have the same CRD, and a member that takes an object over from another that prunes it.
func (p *platform) useSharedObject(m *member, object bundle.Object) {
	ref := object.Ref()
	if first := p.owners[ref]; first != m && meta.IsCRD(ref) {
		m.uses = append(m.uses, use{relation: sharesCRD, object: ref, provider: first, provided: ref})
	}
	if _, had := m.former[ref]; had {
		return
	}
	for _, other := range p.members {
		_, has := other.objects[ref]
		if other.has(ref) && !has {
			m.uses = append(m.uses, use{relation: replacesObject, object: ref, provider: other, provided: ref})
		}
	}
}

// useFromPods relates a workload to what its Pods need. An operator whose CRDs are in a release of their own has
// no custom resource, so only its permissions show that it needs them.
func (p *platform) useFromPods(m *member, workload *topology.Workload) {
	for _, needed := range slices.Concat([]bundle.Ref{workload.Account()}, workload.Mounts(), workload.Classes()) {
		p.use(m, isReadByPods, workload.Ref, needed)
	}
	for _, producer := range p.topology.Producers(workload) {
		p.use(m, isReadByPods, workload.Ref, producer)
	}
	p.useWebhooksFor(m, workload.Ref, meta.Core("pods"), workload.Pod.Labels)
	for _, kind := range p.crds {
		if workload.Watches(kind.Resource().GroupResource()) {
			p.use(m, watchesKind, workload.Ref, meta.CRDRef(kind.CRDName()))
		}
	}
}
