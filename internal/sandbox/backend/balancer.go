package backend

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// balance gives a LoadBalancer Service an address. Nothing listens there.
func (b *Backends) balance(ctx context.Context, key string) error {
	object, exists, err := b.shared.Core().V1().Services().Informer().GetStore().GetByKey(key)
	if !exists {
		return err
	}
	service := object.(*corev1.Service).DeepCopy()
	if service.Spec.Type != corev1.ServiceTypeLoadBalancer || len(service.Status.LoadBalancer.Ingress) > 0 {
		return nil
	}
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "127.0.0.1"}}
	_, err = b.core.CoreV1().Services(service.Namespace).UpdateStatus(ctx, service, metav1.UpdateOptions{})
	return err
}
