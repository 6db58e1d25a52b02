package planner

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
)

// limitsBeforePods writes what admission reads before the objects that it reads it for. A Pod that is created first
// would get none of a LimitRange's defaults, and keep running without them. The edges give way to
// those of the hooks: as under Helm, a pre hook runs before the limits that the same run brings.
func limitsBeforePods(o *orderer) {
	var ofCluster []string
	limits, quotas := map[string][]string{}, map[string][]string{}
	for _, w := range o.writes {
		switch ref := w.item.Ref; {
		case w.isHook():
		case meta.Is(ref, "", "LimitRange"):
			limits[ref.Namespace] = append(limits[ref.Namespace], w.id)
		case meta.Is(ref, "", "ResourceQuota"):
			quotas[ref.Namespace] = append(quotas[ref.Namespace], w.id)
		case isClusterDefault(w):
			ofCluster = append(ofCluster, w.id)
		}
	}
	defaults := o.waitListOf("the cluster's defaults", ofCluster)
	limitsOf, quotasOf := o.waitListsOf("its namespace's LimitRange", limits), o.waitListsOf("its namespace's ResourceQuota", quotas)
	for _, w := range o.writes {
		ref := w.item.Ref
		if !topology.IsLimit(ref) {
			o.softAll(w.id, quotasOf[ref.Namespace], nil)
		}
		// A custom resource may have its controller create Pods and PVCs.
		mayMakePods := meta.IsWorkload(ref) || meta.IsCustomResource(ref)
		if mayMakePods || meta.IsPVC(ref) {
			o.softAll(w.id, limitsOf[ref.Namespace], nil)
		}
		getsDefaults := mayMakePods || meta.IsPVC(ref) || meta.Is(ref, "networking.k8s.io", "Ingress")
		if getsDefaults && !isClusterDefault(w) {
			o.softAll(w.id, defaults, nil)
		}
	}
}

// isClusterDefault reports whether admission fills in Pods, PVCs or Ingresses from an object that they do not name.
func isClusterDefault(w write) bool {
	annotations := w.form.GetAnnotations()
	return topology.IsDefaultPriority(w.form.Unstructured) ||
		annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
		annotations["ingressclass.kubernetes.io/is-default-class"] == "true" ||
		meta.Is(w.item.Ref, "security.openshift.io", "SecurityContextConstraints")
}

func (o *orderer) waitListOf(reason string, steps []string) waitList {
	prerequisites := make([]prerequisite, len(steps))
	for i, step := range steps {
		prerequisites[i] = prerequisite{step: step, reason: reason}
	}
	return o.newWaitList(reason, prerequisites)
}

func (o *orderer) waitListsOf(reason string, byNamespace map[string][]string) map[string]waitList {
	lists := map[string]waitList{}
	for namespace, steps := range byNamespace {
		lists[namespace] = o.waitListOf(reason, steps)
	}
	return lists
}

// desiredForm returns an object as the bundle has it, or nil.
func (o *orderer) desiredForm(ref bundle.Ref) *unstructured.Unstructured {
	if item := o.ByRef[ref]; item != nil && item.Desired != nil {
		return item.Desired.Unstructured
	}
	return nil
}

// policiesBeforeWorkloads writes a workload once the bundle's policies for its Pods are in force. A Pod that is created
// first keeps running without their changes. The edges give way to those of hooks, waves and webhooks.
func policiesBeforeWorkloads(o *orderer) {
	for _, w := range o.writes {
		isPolicy := topology.IsPolicy(w.item.Ref) || topology.IsPolicyBinding(w.item.Ref)
		if w.isHook() || !isPolicy {
			continue
		}
		policy := topology.PolicyOf(w.form.Unstructured)
		if topology.IsPolicyBinding(w.item.Ref) {
			policy = topology.BindingOf(w.form.Unstructured, o.desiredForm).Policy
		}
		o.eachWorkload(func(workload write, _ *topology.Workload) {
			request := o.AdmissionRequest(workload.item, workload.form)
			if slices.ContainsFunc(append(consequencesOf(workload, request), request), policy.Intercepts) {
				o.Soft(workload.id, o.awaitAdmission(w.item, w.id), w.item.Ref.String()+" is in force")
			}
		})
	}
}
