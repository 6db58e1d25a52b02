package node

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

const (
	kindSecret    = "Secret"
	kindConfigMap = "ConfigMap"
	kindPVC       = "PersistentVolumeClaim"
)

// source is an object that a Pod mounts or takes variables from.
type source struct {
	kind string
	name cache.ObjectName
}

// sourcesOf maps each source of a Pod to whether the Pod cannot start without it.
func sourcesOf(pod *corev1.Pod) map[source]bool {
	found := map[source]bool{}
	add := func(kind, name string, optional *bool) {
		s := source{kind, cache.NewObjectName(pod.Namespace, name)}
		found[s] = found[s] || !ptr.Deref(optional, false)
	}
	for _, volume := range pod.Spec.Volumes {
		if pvc := volume.PersistentVolumeClaim; pvc != nil {
			add(kindPVC, pvc.ClaimName, nil)
		}
		for _, p := range projections(volume) {
			if p.Secret != nil {
				add(kindSecret, p.Secret.Name, p.Secret.Optional)
			}
			if p.ConfigMap != nil {
				add(kindConfigMap, p.ConfigMap.Name, p.ConfigMap.Optional)
			}
		}
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, from := range c.EnvFrom {
			if ref := from.SecretRef; ref != nil {
				add(kindSecret, ref.Name, ref.Optional)
			}
			if ref := from.ConfigMapRef; ref != nil {
				add(kindConfigMap, ref.Name, ref.Optional)
			}
		}
		for _, variable := range c.Env {
			from := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
			if ref := from.SecretKeyRef; ref != nil {
				add(kindSecret, ref.Name, ref.Optional)
			}
			if ref := from.ConfigMapKeyRef; ref != nil {
				add(kindConfigMap, ref.Name, ref.Optional)
			}
		}
	}
	return found
}

// projections gives every volume that contains files the form of a projected one.
func projections(v corev1.Volume) []corev1.VolumeProjection {
	switch {
	case v.Projected != nil:
		return v.Projected.Sources
	case v.Secret != nil:
		name := corev1.LocalObjectReference{Name: v.Secret.SecretName}
		secret := &corev1.SecretProjection{LocalObjectReference: name, Items: v.Secret.Items, Optional: v.Secret.Optional}
		return []corev1.VolumeProjection{{Secret: secret}}
	case v.ConfigMap != nil:
		name := v.ConfigMap.LocalObjectReference
		configMap := &corev1.ConfigMapProjection{LocalObjectReference: name, Items: v.ConfigMap.Items, Optional: v.ConfigMap.Optional}
		return []corev1.VolumeProjection{{ConfigMap: configMap}}
	case v.DownwardAPI != nil:
		return []corev1.VolumeProjection{{DownwardAPI: &corev1.DownwardAPIProjection{Items: v.DownwardAPI.Items}}}
	}
	return nil
}

// purpose is what a source is read for. A ConfigMap's binaryData gives files, and no variables.
type purpose int

const (
	asFiles purpose = iota
	asVariables
)

// read returns the data of a Secret or ConfigMap; an optional one that is missing has none.
func (p *pod) read(ctx context.Context, kind, name string, optional *bool, as purpose) (map[string][]byte, error) {
	core, data := p.node.client.CoreV1(), map[string][]byte{}
	var err error
	if kind == kindSecret {
		var secret *corev1.Secret
		if secret, err = core.Secrets(p.object.Namespace).Get(ctx, name, metav1.GetOptions{}); err == nil {
			maps.Copy(data, secret.Data)
		}
	} else {
		var configMap *corev1.ConfigMap
		if configMap, err = core.ConfigMaps(p.object.Namespace).Get(ctx, name, metav1.GetOptions{}); err == nil {
			if as == asFiles {
				maps.Copy(data, configMap.BinaryData)
			}
			for key, value := range configMap.Data {
				data[key] = []byte(value)
			}
		}
	}
	if apierrors.IsNotFound(err) && ptr.Deref(optional, false) {
		err = nil
	}
	return data, err
}

// defaultMode is the mode of a volume's files, unless an item has its own.
func defaultMode(v corev1.Volume) int32 {
	var mode *int32
	switch {
	case v.Projected != nil:
		mode = v.Projected.DefaultMode
	case v.Secret != nil:
		mode = v.Secret.DefaultMode
	case v.ConfigMap != nil:
		mode = v.ConfigMap.DefaultMode
	case v.DownwardAPI != nil:
		mode = v.DownwardAPI.DefaultMode
	}
	return ptr.Deref(mode, corev1.ProjectedVolumeSourceDefaultMode)
}
