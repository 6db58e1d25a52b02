package plane

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"

	sandboxinfo "dunnage.dev/dunnage/internal/sandbox/info"
)

// publish writes the ConfigMap by which clients know the sandbox.
func publish(ctx context.Context, client kubernetes.Interface, info sandboxinfo.Info) error {
	meta := metav1.ObjectMeta{Namespace: sandboxinfo.Namespace, Name: sandboxinfo.Name}
	role, binding := readableByAll(meta)
	return errors.Join(
		create(ctx, client.CoreV1().ConfigMaps(meta.Namespace).Create, &corev1.ConfigMap{ObjectMeta: meta, Data: info.Data()}),
		create(ctx, client.RbacV1().Roles(meta.Namespace).Create, role),
		create(ctx, client.RbacV1().RoleBindings(meta.Namespace).Create, binding))
}

func readableByAll(configMap metav1.ObjectMeta) (*rbacv1.Role, *rbacv1.RoleBinding) {
	role := &rbacv1.Role{ObjectMeta: configMap, Rules: []rbacv1.PolicyRule{{
		APIGroups: []string{""}, Resources: []string{"configmaps"}, ResourceNames: []string{configMap.Name}, Verbs: []string{"get"},
	}}}
	return role, &rbacv1.RoleBinding{
		ObjectMeta: configMap,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: role.Name},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: user.AllAuthenticated}},
	}
}
