package olm

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/object/meta"
)

const defaultPort = 443

type webhook struct {
	Type           string   `json:"type"`
	Name           string   `json:"generateName"`
	Deployment     string   `json:"deploymentName"`
	ContainerPort  int64    `json:"containerPort"` // In spite of its name, the Service's port.
	TargetPort     any      `json:"targetPort"`
	Path           string   `json:"webhookPath"`
	ReviewVersions []any    `json:"admissionReviewVersions"`
	ConversionCRDs []string `json:"conversionCRDs"`
}

func (in *install) addWebhooks() error {
	seen := map[[2]string]bool{}
	for i, w := range in.spec.Webhooks {
		from := fmt.Sprintf("spec.webhookdefinitions[%d]", i)
		s, err := in.serve(from, w.Deployment, cmp.Or(w.ContainerPort, defaultPort), w.TargetPort)
		if err != nil {
			return err
		}
		client := s.clientConfig(w.Path)
		isAdmission := w.Type == "ValidatingAdmissionWebhook" || w.Type == "MutatingAdmissionWebhook"
		switch {
		case isAdmission && w.Name != "":
			kind := strings.TrimSuffix(w.Type, "AdmissionWebhook")
			written := in.csv.Object["spec"].(fields)["webhookdefinitions"].([]any)[i].(fields) // Load has checked these types.
			hook := in.admissionHook(written, kind, strings.TrimSuffix(w.Name, "-"))
			key := [2]string{kind, hook["name"].(string)}
			if seen[key] {
				return in.invalid(from, "two webhooks of one type have the generateName %q", w.Name)
			}
			seen[key], hook["clientConfig"] = true, client
			s.annotate(in.add(from, meta.Admission+"/v1", kind+"WebhookConfiguration", "", hook["name"].(string), fields{"webhooks": []any{hook}}))
		case w.Type != "ConversionWebhook":
			return in.invalid(from, "a webhook has no generateName, or its type %q is unknown", w.Type)
		}
		for _, name := range w.ConversionCRDs {
			at := in.index(meta.CRDRef(name))
			if at < 0 {
				return in.invalid(from+".conversionCRDs", "a webhook converts the CRD %s, which the bundle does not ship", name)
			}
			conversion := fields{"strategy": "Webhook", "webhook": fields{"clientConfig": client, "conversionReviewVersions": w.ReviewVersions}}
			set(in.objects[at].Object, conversion, "spec", "conversion")
			s.annotate(in.objects[at])
		}
	}
	return nil
}

func (in *install) admissionHook(written fields, kind, name string) fields {
	copied := []string{"rules", "failurePolicy", "matchPolicy", "objectSelector", "sideEffects", "timeoutSeconds", "admissionReviewVersions"}
	if kind == "Mutating" {
		copied = append(copied, "reinvocationPolicy")
	}
	hook := maps.Clone(written)
	maps.DeleteFunc(hook, func(key string, _ any) bool { return !slices.Contains(copied, key) })
	hook["name"] = name
	if len(in.watch) > 0 {
		isWatched := fields{"key": "kubernetes.io/metadata.name", "operator": "In", "values": list(in.watch...)}
		hook["namespaceSelector"] = fields{"matchExpressions": []any{isWatched}}
	}
	return hook
}

func (in *install) addAPIServices() error {
	for i, d := range in.spec.APIServices.Owned {
		from := fmt.Sprintf("spec.apiservicedefinitions.owned[%d]", i)
		s, err := in.serve(from, d.Deployment, defaultPort, cmp.Or(d.ContainerPort, defaultPort))
		if err != nil {
			return err
		}
		spec := s.clientConfig("")
		maps.Copy(spec, fields{"group": d.Group, "version": d.Version, "groupPriorityMinimum": int64(2000), "versionPriority": int64(15)})
		s.annotate(in.add(from, meta.Aggregation+"/v1", "APIService", "", d.Version+"."+d.Group, fields{"spec": spec}))
		// An extension API server delegates authentication and authorization to the API server.
		name := fmt.Sprintf("%s:%s:%s:auth", in.Package, in.namespace, s.account)
		in.bind(from, "", name, s.account, "system:auth-delegator")
		in.bind(from, "kube-system", name, s.account, "extension-apiserver-authentication-reader")
	}
	return nil
}
