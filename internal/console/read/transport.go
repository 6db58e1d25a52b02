package read

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kfields "k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/console/live"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
)

// How long a request may take to begin its answer. A custom kind may hang on
// its conversion webhook or its APIService, and must not hold up the others.
const (
	builtInTimeout = 30 * time.Second
	aloneTimeout   = 10 * time.Second // For the kind that a page is about.
	customTimeout  = 3 * time.Second
	againTimeout   = time.Second // For one that has lately run out of time.
)

type aloneKey struct{}

// alone marks the reads without which a page has nothing to show.
func alone(ctx context.Context) context.Context { return context.WithValue(ctx, aloneKey{}, true) }

// transport refuses all but reads, bounds their time, and notes the topic of each.
type transport struct {
	next http.RoundTripper
	// hung has the time at which each resource last ran out of time.
	hung sync.Map
}

// RoundTrip implements http.RoundTripper.
func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet || request.Header.Get("Upgrade") != "" {
		return nil, errors.New("the console only reads the cluster")
	}
	if request.URL.Query().Get("watch") == "true" {
		return t.next.RoundTrip(request)
	}
	ctx := request.Context()
	topic, isResource := topicOf(request.URL)
	response, err := t.bounded(request, topic.Resource)
	switch {
	case err != nil || response.StatusCode > http.StatusNotFound || response.StatusCode == http.StatusUnauthorized:
		live.Doubt(ctx)
	case response.StatusCode == http.StatusForbidden && isResource:
		return forbidden(request, topic), nil
	case response.StatusCode == http.StatusForbidden:
	case !isResource, response.StatusCode == http.StatusNotFound && topic.Fields == "":
		// Only discovery can tell of a kind that is not served.
		apiServices := schema.GroupVersionResource{Group: meta.Aggregation, Version: "v1", Resource: "apiservices"}
		live.Note(ctx, live.Topic{Resource: meta.CRDs()}, live.Topic{Resource: apiServices})
	case !strings.HasPrefix(topic.Fields, "metadata.name=dunnage."+string(meta.StoreRecord)+"-chunk."): // A chunk never changes.
		live.Note(ctx, topic)
	}
	return response, err
}

// bounded gives a custom kind's failure a code that no client tries again.
func (t *transport) bounded(request *http.Request, resource schema.GroupVersionResource) (*http.Response, error) {
	timeout, custom := t.timeoutFor(request.Context(), resource), !meta.BuiltIn(resource.Group)
	ctx, cancel := context.WithCancel(request.Context())
	defer cancel()
	timer := time.AfterFunc(timeout, cancel)
	defer timer.Stop()
	cause := fmt.Sprintf("the API server gave no answer within %s", timeout)
	if custom {
		cause = fmt.Sprintf("%s gave no answer in time; its conversion webhook or its APIService may be down", resource.GroupResource())
	}
	for {
		response, err := t.next.RoundTrip(request.WithContext(ctx))
		var body []byte
		if err == nil {
			if response.StatusCode != http.StatusTooManyRequests {
				timer.Stop()
			}
			body, err = io.ReadAll(response.Body)
			_ = response.Body.Close()
			response.Body = io.NopCloser(bytes.NewReader(body))
		}
		switch {
		case err != nil && ctx.Err() != nil && request.Context().Err() == nil:
			if timeout > againTimeout { // So that it gets the longer time again in a while.
				t.hung.Store(resource, time.Now())
			}
			return failure(request, cause), nil
		case err != nil:
			return nil, err
		case response.StatusCode == http.StatusTooManyRequests:
			// The server says so for a moment after a CRD has changed, and for good while it cannot convert.
			cause = messageOf(response, body)
			_ = kube.Sleep(ctx, 200*time.Millisecond) // The next request fails if the context has ended.
		case custom && response.StatusCode >= http.StatusInternalServerError:
			return failure(request, messageOf(response, body)), nil
		default:
			return response, nil
		}
	}
}

func (t *transport) timeoutFor(ctx context.Context, resource schema.GroupVersionResource) time.Duration {
	switch when, hung := t.hung.Load(resource); {
	case meta.BuiltIn(resource.Group):
		return builtInTimeout
	case ctx.Value(aloneKey{}) != nil:
		return aloneTimeout
	case hung && time.Since(when.(time.Time)) < time.Minute:
		return againTimeout
	}
	return customTimeout
}

func messageOf(response *http.Response, body []byte) string {
	var status metav1.Status
	if json.Unmarshal(body, &status) == nil && status.Message != "" {
		return status.Message
	}
	return "the API server answers " + response.Status
}

func failure(request *http.Request, message string) *http.Response {
	status := apierrors.NewGenericServerResponse(http.StatusFailedDependency, "", schema.GroupResource{}, "", "", 0, false).ErrStatus
	status.Message = message
	return responseOf(request, status)
}

// A proxy may put a prefix of its own before the path.
var resourcePath = regexp.MustCompile(`^.*?/(?:api|apis/([^/]+))/(v[^/]+)(?:/namespaces/([^/]+))?/([^/]+)(?:/(?P<name>[^/]+))?$`)

// topicOf returns the objects that a request reads, unless it is for discovery.
func topicOf(address *url.URL) (live.Topic, bool) {
	parts := resourcePath.FindStringSubmatch(address.Path)
	if parts == nil {
		return live.Topic{}, false
	}
	topic := live.Topic{Resource: schema.GroupVersionResource{Group: parts[1], Version: parts[2], Resource: parts[4]}, Namespace: parts[3],
		Labels: address.Query().Get("labelSelector"), Fields: address.Query().Get("fieldSelector")}
	if topic.Resource == meta.CRDs() {
		return live.Topic{Resource: meta.CRDs()}, true // They seldom change, and one watch serves them all.
	}
	if parts[5] != "" {
		topic.Fields = kfields.OneTermEqualSelector("metadata.name", parts[5]).String()
	}
	return topic, true
}
