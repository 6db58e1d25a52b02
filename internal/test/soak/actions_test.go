package soak

import (
	"bytes"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	crdscheme "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/scheme"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/kubernetes/scheme"

	dunnagemeta "dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

const renewal = "update leases/dunnage.lock.$"

// varying matches the parts of a name that come from a hash or from the time.
var varying = regexp.MustCompile(`\.[0-9a-f]{32}-\d+(?:-[a-z0-9-]+)?\.\d+|-\d{8}-\d{6}-\w{5}`)

func infoOf(r *http.Request) *request.RequestInfo {
	factory := request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
	info, _ := factory.NewRequestInfo(r) // It fails only for paths that no client makes, and then still gives one.
	return info
}

// actionOf says what a write does, in words that are the same in each run. It returns "" for any other request.
func actionOf(r *http.Request, body []byte) string {
	info := infoOf(r)
	if r.Method == http.MethodGet || r.URL.Query().Has("dryRun") || info.APIGroup == "authorization.k8s.io" || info.Subresource == "proxy" {
		return ""
	}
	verb, name, detail := info.Verb, info.Name, ""
	object, _, _ := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil) // Only built-in kinds decode.
	if named, err := meta.Accessor(object); err == nil && name == "" {
		name = named.GetName()
	}
	switch secret, _ := object.(*corev1.Secret); {
	case r.Header.Get("Content-Type") == string(types.ApplyPatchType):
		verb = "apply"
		if info.Resource == dunnagemeta.CRDs().Resource {
			detail = shapeOf(body)
		}
	case verb == "patch":
		detail = patchOf(body)
	case verb == "update" && info.Resource == dunnagemeta.CRDs().Resource:
		detail = shapeOf(body)
	case secret != nil && secret.Data["summary"] != nil:
		var summary plan.Summary
		_ = json.Unmarshal(secret.Data["summary"], &summary) // Without it, the name is only less telling.
		detail = string(summary.Revision.Operation) + " " + string(summary.Revision.State)
	}
	if detail != "" {
		detail = " (" + detail + ")"
	}
	return verb + " " + info.Resource + "/" + varying.ReplaceAllString(name, "") + detail
}

func patchOf(body []byte) string {
	has := func(text string) bool { return bytes.Contains(body, []byte(text)) }
	switch {
	case has("write fence"):
		return "raise the fence"
	case has(`"versions"`):
		return "lift the fence"
	case has("managedFields"):
		return "field owners"
	case has(dunnagemeta.LockKey):
		return "hold"
	case has("held-by"):
		return "let go"
	case has("claims.dunnage.dev"):
		return "claim"
	case has("ownerReferences"):
		return "owner references"
	case has("finalizers"):
		return "finalizers"
	case has("storedVersions"):
		return "trim storedVersions"
	}
	return "rewrite"
}

// shapeOf lists a CRD's versions.
func shapeOf(body []byte) string {
	var crd dunnagemeta.CRD
	_, _, _ = crdscheme.Codecs.UniversalDeserializer().Decode(body, nil, &crd) // The server is the judge of it.
	var versions []string
	for _, v := range crd.Spec.Versions {
		switch {
		case v.Storage:
			v.Name += " stored"
		case !v.Served:
			v.Name += " off"
		}
		versions = append(versions, v.Name)
	}
	return strings.Join(versions, ", ")
}
