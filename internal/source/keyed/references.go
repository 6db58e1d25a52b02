package keyed

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
)

// expansion matches a reference to an environment variable, and the "$$" that escapes one.
var expansion = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// keepExpansions keeps the meaning of the variables that refer to a dropped one, as in OPTS="$(OPTS) -v". A plain value is
// written out in them. Any other is known only to the kubelet, so the variable stays under another name.
func keepExpansions(dropped fields, later []fields) {
	name, replacement := text(dropped, "name"), text(dropped, "value")
	isPlain := dropped["valueFrom"] == nil && !strings.Contains(replacement, "$")
	alias := fmt.Sprintf("OVERRIDDEN_%s_%.3X", name, sha256.Sum256(fmt.Append(nil, dropped)))
	if !isPlain {
		replacement = "$(" + alias + ")"
	}
	for _, variable := range later {
		value := text(variable, "value")
		expanded := expansion.ReplaceAllStringFunc(value, func(match string) string {
			if match == "$("+name+")" {
				return replacement
			}
			return match
		})
		if expanded == value {
			continue
		}
		variable["value"] = expanded
		if !isPlain {
			dropped["name"] = alias
		}
	}
}

// keepPortReachable handles a container's port that is listed under two names, such as "http" and "metrics".
// The probes, lifecycle hooks and Services that use the dropped name get the port's number.
func (r *resolver) keepPortReachable(pod, container, dropped, winner fields) {
	name, number := text(dropped, "name"), dropped["containerPort"]
	if name == "" || name == text(winner, "name") {
		return
	}
	if text(winner, "name") == "" {
		winner["name"] = name
		return
	}
	useNumber := func(parent fields, field string) {
		if text(parent, field) == name {
			parent[field] = number
		}
	}
	for _, handler := range []fields{
		child(container, "livenessProbe"), child(container, "readinessProbe"), child(container, "startupProbe"),
		child(container, "lifecycle", "postStart"), child(container, "lifecycle", "preStop"),
	} {
		useNumber(child(handler, "httpGet"), "port")
		useNumber(child(handler, "tcpSocket"), "port")
	}
	for _, service := range r.all {
		if r.selects(service, pod) {
			for _, port := range entries(child(service.Object, "spec"), "ports") {
				useNumber(port, "targetPort")
			}
		}
	}
}

// selects reports whether an object is a Service in front of a Pod. An object with no namespace may turn out to be in any.
func (r *resolver) selects(service bundle.Object, pod fields) bool {
	if !meta.Is(service.Ref(), "", "Service") {
		return false
	}
	bothHaveNamespace := service.GetNamespace() != "" && r.object.GetNamespace() != ""
	if bothHaveNamespace && service.GetNamespace() != r.object.GetNamespace() {
		return false
	}
	selector, labels := child(service.Object, "spec", "selector"), child(pod, "metadata", "labels")
	for key := range selector {
		if text(selector, key) != text(labels, key) {
			return false
		}
	}
	return len(selector) > 0
}
