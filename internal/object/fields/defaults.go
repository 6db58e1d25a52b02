package fields

import (
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"dunnage.dev/dunnage/internal/object/meta"
)

// AsStored returns a copy of an object of a built-in kind as the API server would store it: with quantities in their
// canonical form, without the zero values that it leaves out, and with its common defaults. It serves a comparison for
// which there is no dry run. Give it both sides, so that a default which it gets wrong makes no difference.
func AsStored(object *unstructured.Unstructured) *unstructured.Unstructured {
	content := runtime.DeepCopyJSON(withoutServerFields(object))
	typed, err := scheme.Scheme.New(object.GroupVersionKind())
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(content, typed)
	}
	if err != nil {
		return object
	}
	encoded, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return object
	}
	respell(content, encoded)
	addDefaults(content, "", object.GetKind())
	stored := &unstructured.Unstructured{Object: content}
	stored.SetUID(object.GetUID())
	return stored
}

// respell gives a value the spelling that it has after a round trip through its Go type. A field that the type lacks stays,
// since the cluster may be newer than the type.
func respell(given, encoded any) any {
	switch given := given.(type) {
	case map[string]any:
		fields, _ := encoded.(map[string]any)
		for name, value := range given {
			if fields[name] != nil {
				given[name] = respell(value, fields[name])
			} else if isZero(value) {
				delete(given, name)
			}
		}
		return given
	case []any:
		items, _ := encoded.([]any)
		for i := range min(len(given), len(items)) {
			given[i] = respell(given[i], items[i])
		}
		return given
	}
	return encoded
}

// addDefaults fills in the maps of a value that is the field name of the field parent. An object's name is its kind.
func addDefaults(value any, parent, name string) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			addDefaults(item, parent, name)
		}
	case map[string]any:
		for field, fallback := range defaultsOf(parent, name, value) {
			if value[field] == nil {
				value[field] = fallback
			}
		}
		for field, child := range value {
			addDefaults(child, name, field)
		}
	}
}

type defaults = map[string]any

// defaultsOf returns the defaults that an apply puts back: those inside a list or a map that it replaces whole, and those that
// charts often spell out in one version and leave out in the next.
func defaultsOf(parent, name string, given map[string]any) defaults {
	switch parent + "." + name {
	case ".Secret":
		return defaults{"type": "Opaque"}
	case "Service.spec":
		return defaults{"type": "ClusterIP", "sessionAffinity": "None"}
	case "Deployment.spec":
		return defaults{"revisionHistoryLimit": int64(10), "progressDeadlineSeconds": int64(600)}
	case "DaemonSet.spec":
		return defaults{"revisionHistoryLimit": int64(10)}
	case "StatefulSet.spec":
		return defaults{"revisionHistoryLimit": int64(10), "podManagementPolicy": "OrderedReady"}
	case "CronJob.spec":
		return defaults{"concurrencyPolicy": "Allow", "suspend": false,
			"successfulJobsHistoryLimit": int64(3), "failedJobsHistoryLimit": int64(1)}
	case "template.spec":
		return defaults{"dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler",
			"terminationGracePeriodSeconds": int64(30), "securityContext": defaults{}}
	case "spec.containers", "spec.initContainers":
		return defaults{"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
			"imagePullPolicy": pullPolicy(given), "resources": defaults{}}
	case "volumes.configMap", "volumes.secret", "volumes.projected", "volumes.downwardAPI":
		return defaults{"defaultMode": int64(0o644)}
	case "volumes.hostPath":
		return defaults{"type": ""}
	case "spec.volumeClaimTemplates":
		return defaults{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "status": defaults{"phase": "Pending"}}
	case "volumeClaimTemplates.spec", "volumeClaimTemplate.spec":
		return defaults{"volumeMode": "Filesystem"}
	case "webhooks.rules":
		return defaults{"scope": "*"}
	case "clientConfig.service":
		return defaults{"port": int64(443)}
	}
	switch name {
	case "ports":
		return defaults{"protocol": "TCP"}
	case "fieldRef":
		return defaults{"apiVersion": "v1"}
	case "resourceFieldRef":
		return defaults{"divisor": "0"}
	case "serviceAccountToken":
		return defaults{"expirationSeconds": int64(3600)}
	case "httpGet":
		return defaults{"scheme": "HTTP", "path": "/"}
	case "livenessProbe", "readinessProbe", "startupProbe":
		return defaults{"timeoutSeconds": int64(1), "periodSeconds": int64(10), "successThreshold": int64(1), "failureThreshold": int64(3)}
	case "webhooks":
		return defaults{"failurePolicy": "Fail", "matchPolicy": "Equivalent", "timeoutSeconds": int64(10),
			"namespaceSelector": defaults{}, "objectSelector": defaults{}}
	case "matchConstraints", "matchResources":
		return defaults{"matchPolicy": "Equivalent", "namespaceSelector": defaults{}, "objectSelector": defaults{}}
	case "resourceRules", "excludeResourceRules":
		return defaults{"scope": "*"}
	case "roleRef", "subjects":
		if given["kind"] != "ServiceAccount" {
			return defaults{"apiGroup": meta.RBAC}
		}
	}
	return nil
}

func pullPolicy(container map[string]any) string {
	image, _ := container["image"].(string)
	reference, _, hasDigest := strings.Cut(image, "@")
	_, tag, hasTag := strings.Cut(path.Base(reference), ":")
	isUnpinned := !hasTag && !hasDigest
	if isUnpinned || tag == "latest" {
		return "Always"
	}
	return "IfNotPresent"
}
