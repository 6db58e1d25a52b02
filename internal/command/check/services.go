package check

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

const defaultPort = 443

// call is a field of an object that makes the API server call a Service, as a webhook configuration does.
type call struct {
	field, what string
	service     map[string]any
}

func callsOf(o bundle.Object) []call {
	var calls []call
	add := func(field, what string, content any, path ...string) {
		root, _ := content.(map[string]any)
		if service, _, _ := unstructured.NestedMap(root, path...); service != nil {
			calls = append(calls, call{field, what, service})
		}
	}
	switch ref := o.Ref(); {
	case meta.IsCRD(ref):
		add("spec.conversion.webhook.clientConfig.service", "its conversion webhook",
			o.Object, "spec", "conversion", "webhook", "clientConfig", "service")
	case meta.IsAPIService(ref):
		add("spec.service", "it", o.Object, "spec", "service")
	case meta.IsWebhookConfiguration(ref):
		webhooks, _ := o.Object["webhooks"].([]any)
		for i, webhook := range webhooks {
			fields, _ := webhook.(map[string]any)
			add(fmt.Sprintf("webhooks[%d].clientConfig.service", i), fmt.Sprint("webhook ", fields["name"]), fields, "clientConfig", "service")
		}
	}
	return calls
}

// services finds the calls that nothing in the bundle answers, once for each object and cause.
func services(s *Subject) plan.Findings {
	var findings plan.Findings
	for _, desired := range s.objects {
		var causes []string
		for _, c := range callsOf(desired.Object) {
			severity, cause, hint := s.unanswered(c)
			if cause != "" && !slices.Contains(causes, cause) {
				causes = append(causes, cause)
				findings = append(findings, about(desired.Object, c.field, severity, code.MissingService, c.what+" calls "+cause, hint))
			}
		}
	}
	return findings
}

func (s *Subject) unanswered(c call) (severity plan.Severity, cause, hint string) {
	ref := bundle.Ref{Kind: "Service"}
	ref.Namespace, _ = c.service["namespace"].(string)
	ref.Name, _ = c.service["name"].(string)
	item := s.desired.ByRef[ref]
	if item == nil {
		hint = "Correct the name, unless something else creates that Service"
		sameName := func(o *model.DesiredObject) bool { return meta.Is(o.Ref(), "", "Service") && o.GetName() == ref.Name }
		if i := slices.IndexFunc(s.objects, sameName); i >= 0 {
			hint = fmt.Sprintf("The bundle has %s. Correct the namespace, or name the right one with -n", s.objects[i].Ref())
		}
		return plan.Warning, fmt.Sprintf("%s, which the bundle lacks", ref), hint
	}
	port, ok := c.service["port"].(int64)
	if !ok {
		port = defaultPort
	}
	spec, _ := item.Desired.Object.Object["spec"].(map[string]any)
	ports, _ := spec["ports"].([]any)
	open := slices.ContainsFunc(ports, func(p any) bool {
		fields, _ := p.(map[string]any)
		return fmt.Sprint(fields["port"]) == fmt.Sprint(port)
	})
	selector, _ := spec["selector"].(map[string]any)
	switch {
	case spec["type"] == "ExternalName":
	case !open:
		return plan.Error, fmt.Sprintf("port %d of %s, which has no such port", port, ref),
			"Correct the port here, or in the Service at " + item.Origin().String()
	case len(selector) > 0 && len(s.index.Backends(ref)) == 0:
		return plan.Warning, fmt.Sprintf("%s, which selects no workload of the bundle", ref),
			"Correct the selector at " + item.Desired.OriginOf("spec.selector").String() + ", unless something else runs those Pods"
	}
	return "", "", ""
}
