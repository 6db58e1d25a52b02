package trace

import (
	"context"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
)

// Controller is the program that should remove a finalizer. Kubernetes does not record that, so it is inferred.
type Controller struct {
	Program
	// Other is set if it is Missing, and a workload that does not look like it may update the object too.
	Other bundle.Ref
	// IsOutside is set if it is Missing, and there is a sign that it runs where no workload shows it.
	IsOutside bool
}

// duty is all that decides which controller an object waits for.
type duty struct {
	resource  schema.GroupResource
	namespace string
	Finalizer
}

func dutyOf(d *Deletion, finalizer Finalizer) duty {
	return duty{resource: d.Kind.Resource().GroupResource(), namespace: d.Namespace, Finalizer: finalizer}
}

// ControllerNow reads the controller of a Wait again.
func (t *Tracer) ControllerNow(ctx context.Context, wait *Wait) (Controller, error) {
	return t.newWorkloads(ctx).controllerOf(ctx, wait.duty)
}

// KindController finds the controller of a kind of custom resource.
func (t *Tracer) KindController(ctx context.Context, kind catalog.Kind) (Controller, error) {
	return t.newWorkloads(ctx).controllerOf(ctx, duty{resource: kind.Resource().GroupResource(), namespace: topology.AnyNamespace})
}

func (w *workloads) controllerOf(ctx context.Context, d duty) (Controller, error) {
	index, err := w.index()
	if err != nil {
		return Controller{Program: Program{State: Unknown}}, err
	}
	able, unable, others := d.candidates(index)
	if len(able) > 0 {
		program, err := w.best(ctx, able)
		return Controller{Program: program}, err
	}
	// This comes before the workloads that only watch the kind: a cloud's agent on each node does, and needs no more permissions.
	writtenByUser, _ := w.outside.get(struct{}{}, func() (func(schema.GroupResource) bool, error) { return index.OutsideControllers(), nil })
	isProvidersKind := d.isOfKind() && writtenByUser(d.resource)
	if isProvidersKind || d.isOfControlPlane() {
		return Controller{Program: Program{State: Missing}, IsOutside: true}, nil
	}
	program, err := w.best(ctx, unable)
	if program.IsAlive() {
		program.State = Forbidden
		return Controller{Program: program}, nil
	}
	missing := Controller{Program: Program{State: Missing}}
	if len(others) > 0 {
		missing.Other = others[0].Ref
	}
	return missing, err
}

// candidates sorts the workloads: the likeliest controllers that may remove the finalizer, those that look like its
// controller and may not, and the others that may and have replicas, such as a GitOps tool with cluster-admin.
func (d duty) candidates(index *topology.Index) (able, unable, others []*topology.Workload) {
	mayUpdate := func(w *topology.Workload) bool { return w.MayUpdate(d.resource, d.namespace) }
	writers := where(index.Writers(d.resource, d.namespace), mayUpdate)
	signs := []func(*topology.Workload) bool{d.addedFinalizer, d.reconcilesKind, d.namesKind, d.sharesDomain}
	for _, sign := range signs {
		able = where(writers, sign)
		if len(able) > 0 {
			return able, nil, nil
		}
	}
	unable = where(index.Workloads, func(w *topology.Workload) bool { return !w.Batch && !mayUpdate(w) && d.hasLostPermission(w) })
	return nil, unable, where(writers, func(w *topology.Workload) bool { return !w.ScaledToZero })
}

// addedFinalizer reports whether the finalizer's field manager, which by default is the name of a program, is the workload's.
func (d duty) addedFinalizer(w *topology.Workload) bool {
	commonNames := []string{"", "manager", "main", "controller", "operator", "app", "kubectl", "helm"}
	if slices.Contains(commonNames, d.Manager) {
		return false
	}
	names := []string{w.Ref.Name}
	for _, container := range w.Pod.Spec.Containers {
		repository, _, _ := strings.Cut(container.Image, "@")
		image, _, _ := strings.Cut(path.Base(repository), ":")
		names = append(names, image)
		if len(container.Command) > 0 {
			names = append(names, path.Base(container.Command[0]))
		}
	}
	return slices.Contains(names, d.Manager)
}

// isOfKind reports whether a finalizer on a custom resource seems to be that of the kind's own controller.
func (d duty) isOfKind() bool {
	domain := domainOf(d.Name)
	ownDomain := domain == "" || domain == domainOf(d.resource.Group)
	return ownDomain && !meta.BuiltIn(d.resource.Group)
}

func (d duty) reconcilesKind(w *topology.Workload) bool {
	return d.isOfKind() && w.Reconciles(d.resource)
}

func (d duty) namesKind(w *topology.Workload) bool {
	return d.isOfKind() && slices.Contains(w.CustomGroups(), d.resource.Group)
}

// sharesDomain finds the operator of databases.example.com for the finalizer example.com/backup on a Secret.
func (d duty) sharesDomain(w *topology.Workload) bool {
	domain := domainOf(d.Name)
	return domain != "" && slices.ContainsFunc(w.CustomGroups(), func(group string) bool { return domainOf(group) == domain })
}

// hasLostPermission reports whether a workload that may not update the object looks like the finalizer's controller all the
// same: it may still watch the kind, or it added the finalizer and has lost its roles.
func (d duty) hasLostPermission(w *topology.Workload) bool {
	groups := w.CustomGroups()
	if d.addedFinalizer(w) {
		return len(groups) == 0 || slices.Contains(groups, d.resource.Group)
	}
	// A monitor or a dashboard watches the kinds of many projects.
	isForeign := func(group string) bool { return domainOf(group) != domainOf(d.resource.Group) }
	const maxForeignGroups = 3
	return d.isOfKind() && w.Watches(d.resource) && len(where(groups, isForeign)) <= maxForeignGroups
}

// domainOf returns the part of an API group or a finalizer that tells one project from another: fluxcd.io for both
// source.toolkit.fluxcd.io and finalizers.fluxcd.io. It is empty for a name that has no domain.
func domainOf(name string) string {
	host, _, _ := strings.Cut(name, "/")
	parts := strings.Split(host, ".")
	if len(parts) < 2 {
		return ""
	}
	length := 2
	if slices.Contains([]string{"k8s", "x-k8s", "kubernetes", "github"}, parts[len(parts)-2]) {
		length = min(3, len(parts)) // Many projects share these domains.
	}
	return strings.Join(parts[len(parts)-length:], ".")
}

// isOfControlPlane reports whether a finalizer's controller may run where no workload shows it, as a cloud's does for
// service.kubernetes.io/load-balancer-cleanup.
func (d duty) isOfControlPlane() bool {
	host, _, _ := strings.Cut(d.Name, "/")
	if slices.Contains([]string{"eks.amazonaws.com", "networking.k8s.aws", "networking.gke.io", "gke.networking.io"}, host) {
		return true
	}
	domain := "." + domainOf(d.Name)
	isReserved := strings.HasSuffix(domain, ".kubernetes.io") || strings.HasSuffix(domain, ".k8s.io")
	return isReserved && meta.BuiltIn(d.resource.Group)
}
