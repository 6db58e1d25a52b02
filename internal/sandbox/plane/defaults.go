package plane

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	schedulingv1 "k8s.io/kubernetes/pkg/apis/scheduling/v1"
	rbacrest "k8s.io/kubernetes/pkg/registry/rbac/rest"
	schedulingrest "k8s.io/kubernetes/pkg/registry/scheduling/rest"
	"k8s.io/kubernetes/plugin/pkg/auth/authorizer/rbac/bootstrappolicy"
)

// slowHooks names the API server's start-up hooks whose work createDefaults
// does instead. Each sleeps a second before it begins.
func slowHooks() []string {
	return []string{rbacrest.PostStartHookName, schedulingrest.PostStartHookName}
}

// createDefaults creates the stock roles, bindings and priority classes.
func createDefaults(ctx context.Context, client kubernetes.Interface) error {
	group, ctx := errgroup.WithContext(ctx)
	rbac := client.RbacV1()
	createEach(ctx, group, rbac.ClusterRoles().Create, append(bootstrappolicy.ClusterRoles(), bootstrappolicy.ControllerRoles()...))
	clusterBindings := append(bootstrappolicy.ClusterRoleBindings(), bootstrappolicy.ControllerRoleBindings()...)
	createEach(ctx, group, rbac.ClusterRoleBindings().Create, clusterBindings)
	for namespace, roles := range bootstrappolicy.NamespaceRoles() {
		createEach(ctx, group, rbac.Roles(namespace).Create, roles)
	}
	for namespace, bindings := range bootstrappolicy.NamespaceRoleBindings() {
		createEach(ctx, group, rbac.RoleBindings(namespace).Create, bindings)
	}
	for _, class := range schedulingv1.SystemPriorityClasses() {
		group.Go(func() error { return create(ctx, client.SchedulingV1().PriorityClasses().Create, class) })
	}
	return group.Wait()
}

type createFunc[T any] func(context.Context, *T, metav1.CreateOptions) (*T, error)

func createEach[T any](ctx context.Context, group *errgroup.Group, call createFunc[T], objects []T) {
	for _, object := range objects {
		group.Go(func() error { return create(ctx, call, &object) })
	}
}

// create keeps trying, because the API server may not have created the system namespaces yet.
func create[T any](ctx context.Context, call createFunc[T], object *T) error {
	return await(ctx, func() error {
		if _, err := call(ctx, object, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
			return err
		}
		return nil
	})
}

// settled returns an error until the controllers have created what a new cluster needs.
func settled(ctx context.Context, client kubernetes.Interface) error {
	// Admission refuses a Pod until its ServiceAccount exists.
	if _, err := client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{}); err != nil {
		return err
	}
	// The permission to read logs is aggregated last: the role admin gets it from edit, which gets it from view.
	admin, err := client.RbacV1().ClusterRoles().Get(ctx, "admin", metav1.GetOptions{})
	readsLogs := func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "pods/log") }
	if err == nil && !slices.ContainsFunc(admin.Rules, readsLogs) {
		return errors.New("the default roles are not aggregated")
	}
	return err
}
