package kube

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// quotaTransport corrects a misleading answer of quota admission: an API server that loses the race
// to count an object answers 409, as if that object had been changed. No caller
// could tell the two apart, so here it becomes a 429, which is tried again.
type quotaTransport struct{ next http.RoundTripper }

func (t quotaTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusConflict || strings.Contains(request.URL.Path, "resourcequotas/") {
		return response, err
	}
	body, err := io.ReadAll(response.Body)
	_ = response.Body.Close()
	if err != nil {
		return nil, err
	}
	if quotaConflict.Match(body) {
		busy := apierrors.NewTooManyRequests("other writes keep changing the namespace's ResourceQuota", 0).Status()
		busy.APIVersion, busy.Kind = "v1", "Status"
		body, err = json.Marshal(busy)
		if err != nil {
			return nil, err
		}
		response.StatusCode, response.ContentLength = http.StatusTooManyRequests, int64(len(body))
		response.Header = http.Header{"Content-Type": {"application/json"}, "Retry-After": {"0"}}
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

// WrappedRoundTripper lets client-go reach the connections below.
func (t quotaTransport) WrappedRoundTripper() http.RoundTripper { return t.next }
