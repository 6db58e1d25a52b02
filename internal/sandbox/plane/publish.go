package plane

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"

	"dunnage.dev/dunnage/internal/standin"
)

// publish writes the ConfigMap by which clients know the sandbox.
func publish(ctx context.Context, client kubernetes.Interface, info standin.Info) error {
	meta := metav1.ObjectMeta{Namespace: standin.Namespace, Name: standin.Name}
	role, binding := readableByAll(meta)
	// The API server creates kube-public on its own time.
	if err := await(ctx, func() error {
		_, err := client.CoreV1().ConfigMaps(meta.Namespace).Create(ctx, &corev1.ConfigMap{ObjectMeta: meta, Data: info.Data()}, metav1.CreateOptions{})
		return err
	}); err != nil {
		return err
	}
	if _, err := client.RbacV1().Roles(meta.Namespace).Create(ctx, role, metav1.CreateOptions{}); err != nil {
		return err
	}
	_, err := client.RbacV1().RoleBindings(meta.Namespace).Create(ctx, binding, metav1.CreateOptions{})
	return err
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
