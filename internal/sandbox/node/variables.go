package node

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/api/v1/resource"
	"k8s.io/kubernetes/pkg/fieldpath"
	"k8s.io/kubernetes/third_party/forked/golang/expansion"
	"k8s.io/utils/ptr"
)

// variables resolves the container's envFrom and env.
func (c *container) variables(ctx context.Context) (map[string]string, error) {
	variables := map[string]string{}
	for _, from := range c.spec.EnvFrom {
		var data map[string][]byte
		var err error
		if ref := from.SecretRef; ref != nil {
			data, err = c.pod.read(ctx, kindSecret, ref.Name, ref.Optional)
		} else if ref := from.ConfigMapRef; ref != nil {
			data, err = c.pod.read(ctx, kindConfigMap, ref.Name, ref.Optional)
		}
		if err != nil {
			return nil, err
		}
		for key, value := range data {
			variables[from.Prefix+key] = string(value)
		}
	}
	for _, variable := range c.spec.Env {
		if variable.ValueFrom == nil {
			variables[variable.Name] = expansion.Expand(variable.Value, expansion.MappingFuncFor(variables))
			continue
		}
		value, found, err := c.valueFrom(ctx, *variable.ValueFrom)
		if err != nil {
			return nil, fmt.Errorf("variable %s: %w", variable.Name, err)
		}
		if found {
			variables[variable.Name] = value
		}
	}
	return variables, nil
}

func (c *container) valueFrom(ctx context.Context, from corev1.EnvVarSource) (value string, found bool, err error) {
	key := func(kind, name, key string, optional *bool) (string, bool, error) {
		data, err := c.pod.read(ctx, kind, name, optional)
		value, found := data[key]
		if err == nil && !found && !ptr.Deref(optional, false) {
			err = fmt.Errorf("%s %s has no key %s", kind, name, key)
		}
		return string(value), found, err
	}
	switch {
	case from.SecretKeyRef != nil:
		return key(kindSecret, from.SecretKeyRef.Name, from.SecretKeyRef.Key, from.SecretKeyRef.Optional)
	case from.ConfigMapKeyRef != nil:
		return key(kindConfigMap, from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Key, from.ConfigMapKeyRef.Optional)
	}
	value, err = c.downward(from.FieldRef, from.ResourceFieldRef)
	return value, true, err
}

// downward resolves a selector of the downward API.
func (c *container) downward(field *corev1.ObjectFieldSelector, amount *corev1.ResourceFieldSelector) (string, error) {
	pod := c.pod.object
	switch {
	case amount != nil && amount.ContainerName != "":
		return resource.ExtractResourceValueByContainerName(amount, pod, amount.ContainerName)
	case amount != nil:
		return resource.ExtractContainerResourceValue(amount, &c.spec)
	case field == nil:
		return "", errors.New("the sandbox does not support this kind of source")
	}
	switch field.FieldPath {
	case "spec.nodeName":
		return Name, nil
	case "spec.serviceAccountName":
		return pod.Spec.ServiceAccountName, nil
	case "status.podIP", "status.podIPs", "status.hostIP", "status.hostIPs":
		return "127.0.0.1", nil // A program may listen on this address.
	}
	return fieldpath.ExtractFieldPathAsString(pod, field.FieldPath)
}
