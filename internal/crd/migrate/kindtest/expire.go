package kindtest

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/storage"

	"dunnage.dev/dunnage/internal/kube"
)

// Expiring returns clients for which every continue token has expired, as it has after a
// compaction. As the server does, the refusal gives a token for the same key in the newest
// data. Meanwhile is called before each refusal, by one request at a time.
func (s *Scene) Expiring(meanwhile func()) *kube.Cluster {
	var mu sync.Mutex
	return s.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		const prefix, newest = "/things/", -1
		token := r.URL.Query().Get("continue")
		if token == "" {
			return next.RoundTrip(r)
		}
		key, version, err := storage.DecodeContinue(token, prefix)
		if err != nil || version == newest {
			return next.RoundTrip(r)
		}
		mu.Lock()
		defer mu.Unlock()
		meanwhile()
		status := apierrors.NewResourceExpired("The provided continue parameter is too old to display a consistent list result.").ErrStatus
		status.APIVersion, status.Kind = "v1", "Status"
		if status.Continue, err = storage.EncodeContinue(key, prefix, newest); err != nil {
			return nil, err
		}
		body, err := json.Marshal(status)
		header := http.Header{"Content-Type": {"application/json"}}
		return &http.Response{StatusCode: http.StatusGone, Header: header, Body: io.NopCloser(bytes.NewReader(body)), Request: r}, err
	})
}
