package read

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/console/live"
	"dunnage.dev/dunnage/internal/kube"
)

// forbidden replaces the API server's 403 with one that says plainly which permission is missing.
// Every page then words it in the same way, however deep in the engine the request was made.
func forbidden(request *http.Request, topic live.Topic) *http.Response {
	resource := topic.Resource.GroupResource()
	verb := "get"
	if strings.HasSuffix(request.URL.Path, "/"+resource.Resource) {
		verb = "list"
	}
	return responseOf(request, kube.PlainlyForbidden(verb, resource, topic.Namespace).ErrStatus)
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
