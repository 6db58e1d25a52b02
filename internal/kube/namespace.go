package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// EnsureNamespace creates a namespace if NamespaceMissing says that it is missing.
func (c *Cluster) EnsureNamespace(ctx context.Context, name string) error {
	missing, err := c.NamespaceMissing(ctx, name)
	if !missing {
		return err
	}
	_, err = Fetch(ctx, func() (*corev1.Namespace, error) {
		return c.Core.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create namespace %s: %w", name, err)
	}
	return nil
}

// NamespaceMissing reports whether a namespace is known not to exist. For a user who may not read it, it is taken to exist.
func (c *Cluster) NamespaceMissing(ctx context.Context, name string) (bool, error) {
	_, err := Fetch(ctx, func() (*corev1.Namespace, error) {
		return c.Core.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	})
	if err == nil || apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return apierrors.IsNotFound(err), nil
	}
	return false, fmt.Errorf("read namespace %s: %w", name, err)
}
