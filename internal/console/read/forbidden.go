package read

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/console/live"
	"dunnage.dev/dunnage/internal/kube"
)

// forbidden replaces the API server's 403 with one that says plainly which permission is missing.
// Every page then words it in the same way, however deep in the engine the request was made.
func forbidden(request *http.Request, topic live.Topic) *http.Response {
	verb, resource := "list", topic.Resource.GroupResource()
	if resourcePath.FindStringSubmatch(request.URL.Path)[resourcePath.SubexpIndex("name")] != "" {
		verb = "get"
	}
	status := apierrors.NewForbidden(resource, "", nil).ErrStatus
	status.Details.Causes = []metav1.StatusCause{{Type: kube.CauseMissingPermission}}
	status.Message = "you need permission to " + verb + " " + resource.String()
	if topic.Namespace != "" {
		status.Message += " in the namespace " + topic.Namespace
	}
	return responseOf(request, status)
}

func responseOf(request *http.Request, status metav1.Status) *http.Response {
	status.APIVersion, status.Kind = "v1", "Status"
	body, _ := json.Marshal(status) // It has only strings and numbers.
	return &http.Response{StatusCode: int(status.Code), Request: request,
		Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(bytes.NewReader(body))}
}

// recordIsForbidden reports whether an error means that the user may not read the Secrets in which records are stored.
func recordIsForbidden(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsForbidden(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "secrets"
}

// forbiddenRecord explains to a user who may not read a release's record why a page needs it.
type forbiddenRecord struct {
	namespace string
	cause     error
}

func (e forbiddenRecord) Error() string {
	return "this needs the release's record, and so permission to read Secrets in the namespace " + e.namespace
}

func (e forbiddenRecord) Unwrap() error { return e.cause }
