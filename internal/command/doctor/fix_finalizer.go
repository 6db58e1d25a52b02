package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/doctor/trace"
	"dunnage.dev/dunnage/internal/crd/ownerrefs"
	"dunnage.dev/dunnage/internal/crd/writer"
	"dunnage.dev/dunnage/internal/engine/gate"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/kube/search"
	"dunnage.dev/dunnage/internal/kube/served"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// fixFinalizer lets a controller clean up. It removes a finalizer itself only if that is named.
func fixFinalizer(ctx context.Context, f *fixing, finding Finding) ([]Step, plan.Findings, error) {
	waits := namedWaits(finding.traced().Waits)[finding.Ref]
	if f.opts.Finalizer != "" {
		named := slices.DeleteFunc(slices.Clone(waits), func(wait *trace.Wait) bool { return wait.Finalizer != f.opts.Finalizer })
		if len(named) == 0 {
			return nil, nil, fmt.Errorf("%s is stuck on the finalizer %s, and not on %q", finding.Ref, waits[0].Finalizer, f.opts.Finalizer)
		}
		return f.stripFinalizer(ctx, finding, named)
	}
	var stopped []bundle.Ref
	var steps, waiting []Step
	var findings plan.Findings
	for _, wait := range waits {
		switch {
		case wait.Controller.State == trace.ScaledToZero:
			stopped = append(stopped, wait.Controller.Workload)
		case isGrantable(wait):
			steps = append(steps, f.grant(wait))
			findings = append(findings, f.unlessAllowed(code.Forbidden, wait.Controller.Account, "gains permissions, and keeps them"))
		default:
			continue
		}
		waiting = append(waiting, f.awaitCleanUp(wait))
	}
	if len(waiting) == 0 {
		refusal := plan.Finding{Severity: plan.Error, Code: code.Finalizer, Ref: finding.Ref, Summary: "there is no controller to start"}
		byName := remedy.Set("To remove the finalizer with no clean-up, name it", "finalizer", waits[0].Finalizer)
		return nil, plan.Findings{remedy.Offer(refusal, byName)}, nil
	}
	scaling, ofScaling := f.scaleUp(ctx, stopped)
	return slices.Concat(scaling, steps, waiting), append(findings, ofScaling...), nil
}

func (f *fixing) awaitCleanUp(wait *trace.Wait) Step {
	left := wait.Objects
	summary := fmt.Sprintf("wait until %s is removed from %s", wait.Finalizer, tally.Of(len(left), "object"))
	return f.await(summary, func(ctx context.Context) (string, error) {
		for ; len(left) > 0; left = left[1:] {
			object := left[0]
			live, err := served.Get(ctx, f.cluster, object.Kind.Resource(), object.Namespace, object.Name)
			unreadable := kube.WebhookDown(err)
			if err != nil && !unreadable { // The controller that is starting may serve the conversion webhook.
				return "", err
			}
			isStuck := live != nil && live.GetUID() == object.UID && slices.Contains(finalizersOf(live), wait.Finalizer)
			if isStuck || unreadable {
				return fmt.Sprintf("%s still has it; see the log of %s", object.Ref(), wait.Controller.Workload), nil
			}
		}
		return "", nil
	})
}

// finalizersOf returns an object's finalizers, with those in a Namespace's spec.
func finalizersOf(live *unstructured.Unstructured) []string {
	return append(specFinalizers(live), live.GetFinalizers()...)
}

func specFinalizers(live *unstructured.Unstructured) []string {
	if !meta.IsNamespace(bundle.Object{Unstructured: live}.Ref()) {
		return nil
	}
	names, _, _ := unstructured.NestedStringSlice(live.Object, "spec", "finalizers")
	return names
}

// grant returns the step that lets a controller watch and update the kinds that wait for it. The role is a ClusterRole, since a
// controller usually watches all namespaces, and a terminating namespace takes no new Role.
func (f *fixing) grant(wait *trace.Wait) Step {
	account := wait.Controller.Account
	name := strings.Join([]string{"dunnage-doctor", account.Namespace, account.Name}, ":")
	role := &rbacv1.ClusterRole{}
	var details []string
	for _, objects := range impact.GroupBy(wait.Objects, func(d *trace.Deletion) (string, bool) { return d.Kind.String(), true }) {
		resource, verbs := objects[0].Kind.Resource().GroupResource(), []string{"get", "list", "watch", "update", "patch"}
		rule := rbacv1.PolicyRule{APIGroups: []string{resource.Group}, Resources: []string{resource.Resource}, Verbs: verbs}
		role.Rules = append(role.Rules, rule)
		name, details = name+":"+resource.String(), append(details, strings.Join(verbs, ", ")+" on "+resource.String()+", in all namespaces")
	}
	role.Name = name
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: role.ObjectMeta, RoleRef: rbacv1.RoleRef{APIGroup: meta.RBAC, Kind: "ClusterRole", Name: name},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name}},
	}
	create := []string{"create"}
	return Step{
		Summary: "create the ClusterRole and ClusterRoleBinding " + name + " for " + account.String(), Details: details,
		needs: []model.Permission{
			{Verbs: create, Group: meta.RBAC, Resource: "clusterroles"}, {Verbs: create, Group: meta.RBAC, Resource: "clusterrolebindings"},
		},
		run: func(ctx context.Context) error {
			client, options := f.cluster.Core.RbacV1(), metav1.CreateOptions{FieldManager: fieldManager}
			_, err := client.ClusterRoles().Create(ctx, role, options)
			if apierrors.IsAlreadyExists(err) { // An earlier repair may have been killed between the two.
				err = f.requireRules(ctx, role)
			}
			if err == nil {
				_, err = client.ClusterRoleBindings().Create(ctx, binding, options)
			}
			return err
		},
	}
}

// requireRules fails unless the ClusterRole of this name grants exactly what the plan has shown.
func (f *fixing) requireRules(ctx context.Context, planned *rbacv1.ClusterRole) error {
	live, err := f.cluster.Core.RbacV1().ClusterRoles().Get(ctx, planned.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if live.AggregationRule != nil || !equality.Semantic.DeepEqual(live.Rules, planned.Rules) {
		return fmt.Errorf("the ClusterRole %s exists, and has other rules than the plan's; delete it first", planned.Name)
	}
	return nil
}

// stripFinalizer removes one finalizer from the objects that wait for it, which deletes them.
func (f *fixing) stripFinalizer(ctx context.Context, finding Finding, waits []*trace.Wait) ([]Step, plan.Findings, error) {
	finalizer := f.opts.Finalizer
	var targets []impact.Target
	var findings plan.Findings
	needs := map[string]model.Permission{}
	for _, wait := range waits {
		findings = append(findings, stripFindings(finding.Ref, wait)...)
		for _, object := range wait.Objects {
			targets = append(targets, impact.Target{Object: objectOf(object)})
			needs[object.Kind.String()+"/"+object.Namespace] = permissionOn(object.Kind, object.Namespace, "get", "patch")
		}
	}
	g, err := f.passGate(ctx, finding, targets...)
	if err != nil {
		return nil, nil, err
	}
	// The objects are backed up and on their way out, so a write may drop what their CRD no longer has.
	editor := ownerrefs.NewEditor(f.cluster, func(catalog.Kind) writer.Tolerance { return writer.LoseAnything })
	strip := Step{
		Summary: fmt.Sprintf("remove the finalizer %s from %s", finalizer, tally.Of(len(targets), "object")),
		needs:   slices.Collect(maps.Values(needs)),
		run: func(ctx context.Context) error {
			return kube.ForEach(ctx, targets, func(target impact.Target) error { return g.strip(ctx, editor, target.Object) })
		},
	}
	for _, target := range targets {
		strip.Details = append(strip.Details, target.Ref().String())
	}
	strip.Details = tally.Lines(strip.Details)
	return append([]Step{recheckControllers(finding, waits)}, g.steps(strip)...), append(findings, g.findings...), nil
}

func objectOf(d *trace.Deletion) impact.Object {
	return impact.Object{Kind: d.Kind, Namespace: d.Namespace, Name: d.Name, UID: d.UID, Terminating: true}
}

func stripFindings(ref bundle.Ref, wait *trace.Wait) plan.Findings {
	if fault := wait.Refuser; fault != nil && !fault.Webhook.Conditional {
		return plan.Findings{{
			Severity: plan.Error, Code: codeOf(fault), Ref: fault.Caller, Summary: causeOf(fault),
			Hint: "It would refuse the removal of the finalizer, so repair it first",
		}}
	}
	return plan.Findings{{
		Severity: plan.Warning, Code: code.NoCleanUp, Ref: ref,
		Summary: "what the controller of " + wait.Finalizer + " would have cleaned up stays, such as a resource in a cloud",
	}}
}

// recheckControllers returns the step that diagnoses again, and stops the repair if a controller has come back.
func recheckControllers(finding Finding, waits []*trace.Wait) Step {
	return Step{Summary: "check that no controller has come back", run: func(ctx context.Context) error {
		for _, wait := range waits {
			now, err := finding.traced().ControllerNow(ctx, wait)
			if err != nil {
				return err
			}
			if now.IsAlive() && !wait.Controller.IsAlive() {
				return fmt.Errorf("%s, and should clean up: %w", describe(now.Program), errChanged)
			}
		}
		return nil
	}}
}

func (g *gated) strip(ctx context.Context, editor ownerrefs.Editor, object impact.Object) error {
	finalizer := g.opts.Finalizer
	if err := g.requireEmpty(ctx, object); err != nil {
		return err
	}
	return g.withClearance(ctx, object, func(live *unstructured.Unstructured, clearance gate.Clearance) error {
		return clearance.Write(func(types.UID, string) error { // Each write has the resourceVersion of live as its precondition.
			inSpec := specFinalizers(live)
			if !slices.Contains(inSpec, finalizer) {
				_, err := editor.RemoveFinalizers(ctx, object.Kind, live, []string{finalizer})
				return err
			}
			kept := slices.DeleteFunc(inSpec, func(name string) bool { return name == finalizer })
			if err := unstructured.SetNestedStringSlice(live.Object, kept, "spec", "finalizers"); err != nil {
				return err
			}
			_, err := g.cluster.Dynamic.Resource(object.Kind.Resource()).Update(ctx, live, metav1.UpdateOptions{}, "finalize")
			return err
		})
	})
}

// requireEmpty refuses to let a namespace or a CRD go while it may have objects. They would stay in etcd, out of sight.
func (g *gated) requireEmpty(ctx context.Context, container impact.Object) error {
	if !container.IsContainer() {
		return nil
	}
	kinds, err := g.cluster.Catalog(ctx)
	if err != nil {
		return err
	}
	namespace := container.Name
	if meta.IsCRD(container.Ref()) {
		maps.DeleteFunc(kinds.Kinds, func(_ schema.GroupKind, kind catalog.Kind) bool { return kind.CRDName() != container.Name })
		namespace, kinds.Down = metav1.NamespaceAll, nil
	}
	inside, err := search.Namespace(ctx, g.cluster, kinds, namespace)
	switch {
	case err != nil:
		return err
	case len(inside.Objects) > 0:
		return fmt.Errorf("%s still has %s: %w", container.Ref(), inside.Objects[0].Ref(), errChanged)
	case len(inside.Unlisted) > 0:
		return fmt.Errorf("%s may still have objects, which would be left behind: %s", container.Ref(), inside.Unlisted[0])
	}
	return nil
}
