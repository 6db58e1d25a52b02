package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	goruntime "runtime"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/api/v1/resource"
	"k8s.io/kubernetes/pkg/fieldpath"
	"k8s.io/kubernetes/pkg/kubelet/envvars"
	"k8s.io/kubernetes/third_party/forked/golang/expansion"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/internal/sandbox/runtime"
)

// variables resolves the container's envFrom and env. If the container is on the Pods' network, it also gets the
// variables that name Services.
func (c *container) variables(ctx context.Context, onNetwork bool) (map[string]string, error) {
	variables := map[string]string{}
	if onNetwork {
		services, err := c.pod.linkedServices(ctx)
		if err != nil {
			return nil, err
		}
		for _, variable := range envvars.FromServices(services) {
			variables[variable.Name] = variable.Value
		}
	}
	for _, from := range c.spec.EnvFrom {
		var data map[string][]byte
		var err error
		if ref := from.SecretRef; ref != nil {
			data, err = c.pod.read(ctx, kindSecret, ref.Name, ref.Optional, asVariables)
		} else if ref := from.ConfigMapRef; ref != nil {
			data, err = c.pod.read(ctx, kindConfigMap, ref.Name, ref.Optional, asVariables)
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
		value, found, err := c.valueFrom(ctx, *variable.ValueFrom, onNetwork)
		if err != nil {
			return nil, fmt.Errorf("variable %s: %w", variable.Name, err)
		}
		if found {
			variables[variable.Name] = value
		}
	}
	return variables, nil
}

// linkedServices returns the Services that a Pod learns of through variables.
func (p *pod) linkedServices(ctx context.Context) ([]*corev1.Service, error) {
	linked := []*corev1.Service{{
		ObjectMeta: metav1.ObjectMeta{Name: "kubernetes"},
		Spec:       corev1.ServiceSpec{ClusterIP: APIServerIP, Ports: []corev1.ServicePort{{Name: "https", Port: 443}}},
	}}
	if !ptr.Deref(p.object.Spec.EnableServiceLinks, true) {
		return linked, nil
	}
	list, err := p.node.client.CoreV1().Services(p.object.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		linked = append(linked, &list.Items[i])
	}
	return linked, nil
}

// environ gives variables the form NAME=VALUE.
func environ(variables map[string]string) (env []string) {
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		env = append(env, name+"="+variables[name])
	}
	return env
}

// expand replaces each $(NAME) in the words.
func expand(words []string, variables map[string]string) (expanded []string) {
	for _, word := range words {
		expanded = append(expanded, expansion.Expand(word, expansion.MappingFuncFor(variables)))
	}
	return expanded
}

func (c *container) valueFrom(ctx context.Context, from corev1.EnvVarSource, onNetwork bool) (value string, found bool, err error) {
	key := func(kind, name, key string, optional *bool) (string, bool, error) {
		data, err := c.pod.read(ctx, kind, name, optional, asVariables)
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
	if from.FieldRef != nil {
		switch path := from.FieldRef.FieldPath; {
		case strings.HasPrefix(path, "status.") && !onNetwork:
			return "127.0.0.1", true, nil // A program may listen on this address.
		case strings.HasPrefix(path, "status.podIP"):
			return c.pod.ip.String(), true, nil
		case strings.HasPrefix(path, "status.hostIP"):
			return IP, true, nil
		}
	}
	value, err = c.downward(from.FieldRef, from.ResourceFieldRef)
	return value, true, err
}

// downward resolves a selector of the downward API, other than an address.
func (c *container) downward(field *corev1.ObjectFieldSelector, amount *corev1.ResourceFieldSelector) (string, error) {
	pod := c.pod.latest.Load()
	switch {
	case amount != nil:
		// These stand for a limit that is not set. Programs size themselves by them, as with GOMEMLIMIT.
		available := corev1.ResourceList{
			corev1.ResourceCPU:              *quantity.NewQuantity(int64(goruntime.NumCPU()), quantity.DecimalSI),
			corev1.ResourceMemory:           *quantity.NewQuantity(runtime.MaxMemory, quantity.BinarySI),
			corev1.ResourceEphemeralStorage: *quantity.NewQuantity(runtime.MaxWritten, quantity.BinarySI),
		}
		return resource.ExtractResourceValueByContainerNameAndNodeAllocatable(amount, pod, cmp.Or(amount.ContainerName, c.spec.Name), available)
	case field == nil:
		return "", errors.New("the sandbox does not support this kind of source")
	}
	switch field.FieldPath {
	case "spec.nodeName":
		return Name, nil
	case "spec.serviceAccountName":
		return pod.Spec.ServiceAccountName, nil
	}
	return fieldpath.ExtractFieldPathAsString(pod, field.FieldPath)
}
