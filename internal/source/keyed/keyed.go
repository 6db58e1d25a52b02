// Package keyed resolves an entry that a list of a built-in kind has twice, such as an environment variable that a
// chart sets and its values set again. Helm 3 and kubectl create such an object, and a server-side apply refuses it.
package keyed

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// fields is a map in an object.
type fields = map[string]any

// list is a field whose entries the API server tells apart by a key.
type list struct {
	field string
	// key returns "" for an entry that has no key, which is left for the API server to judge.
	key func(entry fields) string
	// handOver, if set, saves what else depends on an entry that is dropped. It gets the entries after that one, up to the
	// next that has its key. It may give the entry a key of its own, which then stays.
	handOver func(dropped fields, later []fields)
}

func by(field string) func(fields) string {
	return func(entry fields) string { return text(entry, field) }
}

func byPort(field string) func(fields) string {
	return func(entry fields) string {
		if entry[field] == nil {
			return ""
		}
		return fmt.Sprintf("%v/%s", entry[field], cmp.Or(text(entry, "protocol"), "TCP"))
	}
}

func bySpread(entry fields) string {
	return text(entry, "topologyKey") + " " + text(entry, "whenUnsatisfiable")
}

// KeepLast changes the objects so that each keyed list has only the last entry with each key, and warns of the others.
func KeepLast(objects []bundle.Object) (findings plan.Findings) {
	for _, o := range objects {
		r := &resolver{object: o, all: objects}
		r.resolve()
		findings = append(findings, r.findings...)
	}
	return findings
}

// resolver works on one of all the objects of a source.
type resolver struct {
	object   bundle.Object
	all      []bundle.Object
	findings plan.Findings
}

func (r *resolver) resolve() {
	r.resolveFinalizers()
	ref := r.object.Ref()
	switch {
	case meta.Is(ref, "", "Service"):
		r.keepLast(child(r.object.Object, "spec"), "spec.", list{field: "ports", key: byPort("port")})
	case meta.Is(ref, "", "ServiceAccount"):
		r.keepLast(r.object.Object, "", list{field: "secrets", key: by("name")})
	case meta.Is(ref, "", "Pod"):
		r.resolvePod(r.object.Object, "")
	case meta.Is(ref, "batch", "CronJob"):
		r.resolvePod(child(r.object.Object, "spec", "jobTemplate", "spec", "template"), "spec.jobTemplate.spec.template.")
	case meta.IsWorkload(ref):
		r.resolvePod(child(r.object.Object, "spec", "template"), "spec.template.")
	}
}

func (r *resolver) resolveFinalizers() {
	var distinct []string
	given := r.object.GetFinalizers()
	for i, finalizer := range given {
		if slices.Contains(distinct, finalizer) {
			r.warn("metadata.finalizers", i, finalizer)
		} else {
			distinct = append(distinct, finalizer)
		}
	}
	if len(distinct) < len(given) {
		r.object.SetFinalizers(distinct)
	}
}

func (r *resolver) resolvePod(pod fields, path string) {
	spec, path := child(pod, "spec"), path+"spec."
	r.keepLast(spec, path,
		list{field: "imagePullSecrets", key: by("name")},
		list{field: "hostAliases", key: by("ip"), handOver: joinHostnames},
		list{field: "volumes", key: by("name")},
		list{field: "topologySpreadConstraints", key: bySpread},
	)
	for _, field := range []string{"initContainers", "containers"} {
		for i, container := range entries(spec, field) {
			r.keepLast(container, fmt.Sprintf("%s%s[%d].", path, field, i),
				list{field: "env", key: by("name"), handOver: keepExpansions},
				list{field: "ports", key: byPort("containerPort"), handOver: func(dropped fields, later []fields) {
					r.keepPortReachable(pod, container, dropped, later[len(later)-1])
				}},
				list{field: "volumeMounts", key: by("mountPath")},
				list{field: "volumeDevices", key: by("devicePath")},
			)
		}
	}
}

// keepLast resolves some lists of parent, which may be nil. The path is that of parent, with a dot at its end.
func (r *resolver) keepLast(parent fields, path string, lists ...list) {
	for _, l := range lists {
		all := entries(parent, l.field)
		positions := map[string][]int{}
		for i, entry := range all {
			positions[l.key(entry)] = append(positions[l.key(entry)], i)
		}
		if len(positions) == len(all) {
			continue
		}
		given, _ := parent[l.field].([]any)
		var kept []any
		for i, entry := range all {
			key := l.key(entry)
			positions[key] = positions[key][1:]
			if key == "" || len(positions[key]) == 0 {
				kept = append(kept, given[i])
				continue
			}
			if len(positions[key]) == 1 {
				r.warn(path+l.field, positions[key][0], key)
			}
			if l.handOver != nil {
				l.handOver(entry, all[i+1:positions[key][0]+1])
			}
			if l.key(entry) != key {
				kept = append(kept, given[i])
			}
		}
		parent[l.field] = kept
	}
}

func (r *resolver) warn(field string, last int, key string) {
	r.findings = append(r.findings, plan.Finding{
		Severity: plan.Warning, Code: code.DuplicateKey, Ref: r.object.Ref(), Origin: r.object.OriginOf(fmt.Sprintf("%s[%d]", field, last)),
		Summary: fmt.Sprintf("%s has %q more than once", field, key), Hint: "The last one wins. Remove the others.",
	})
}

// joinHostnames keeps every name of an address, as the kubelet would write both entries to /etc/hosts.
func joinHostnames(dropped fields, later []fields) {
	winner := later[len(later)-1]
	earlier, _ := dropped["hostnames"].([]any)
	own, _ := winner["hostnames"].([]any)
	winner["hostnames"] = slices.Concat(earlier, own)
}

func text(entry fields, field string) string {
	value, _ := entry[field].(string)
	return value
}

// child returns the map at a path, or nil.
func child(parent fields, path ...string) fields {
	value, _, _ := unstructured.NestedFieldNoCopy(parent, path...)
	found, _ := value.(fields)
	return found
}

// entries returns the entries of a list, with nil for one that is not a map.
func entries(parent fields, field string) []fields {
	items, _ := parent[field].([]any)
	all := make([]fields, len(items))
	for i, item := range items {
		all[i], _ = item.(fields)
	}
	return all
}
