package model

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

const (
	commands = 8
	// seedsOfASandbox bounds the kinds that each search of a cluster has to list.
	seedsOfASandbox = 10
)

func TestNothingIsLost(t *testing.T) {
	seeds := uint64(4)
	if os.Getenv("DUNNAGE_SOAK") == "all" {
		seeds = 100
	}
	for first := uint64(1); first <= seeds; first += seedsOfASandbox {
		t.Run(fmt.Sprint("from-", first), func(t *testing.T) {
			config := sandboxtest.Fresh(t)
			for seed := first; seed < first+seedsOfASandbox && seed <= seeds; seed++ {
				t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
					t.Parallel()
					w := newWorld(t, config, fmt.Sprint("seed-", seed), seed)
					if lost := w.play(commands, nil); len(lost) > 0 {
						t.Errorf("%s\nafter:\n%s", strings.Join(lost, "\n"), strings.Join(w.diary, "\n"))
					}
					t.Logf("%d runs, %d acknowledged values", w.round, len(w.acknowledged))
				})
			}
		})
	}
}

// The product has no switch for its gate, so each of these takes a part of the gate away on the wire.
func TestTheModelFindsALossWithoutTheGate(t *testing.T) {
	for name, part := range map[string]struct {
		without func(*http.Request, http.RoundTripper) (*http.Response, error)
		loses   string
	}{
		"search":        {withoutOwnerReferences, "has gone without its flag"},
		"preconditions": {withoutPreconditions, "is lost"},
		"backups":       {withoutBackups, "is lost"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const seeds = 20
			for seed := range uint64(seeds) {
				w := newWorld(t, sandboxtest.Config(t), fmt.Sprintf("no-%s-%d", name, seed), seed)
				lost := strings.Join(w.play(commands, func(next http.RoundTripper) http.RoundTripper {
					return roundTripper(func(r *http.Request) (*http.Response, error) { return part.without(r.Clone(r.Context()), next) })
				}), "\n")
				if strings.Contains(lost, part.loses) {
					t.Logf("seed %d, run %d:\n%s", seed, w.round, lost)
					return
				}
			}
			t.Errorf("none of %d seeds found such a loss", seeds)
		})
	}
}

// withoutOwnerReferences takes them out of every list of metadata.
func withoutOwnerReferences(r *http.Request, next http.RoundTripper) (*http.Response, error) {
	if !strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadataList") {
		return next.RoundTrip(r)
	}
	r.Header.Set("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1")
	response, err := next.RoundTrip(r)
	if err == nil {
		response.Body, response.ContentLength = replaced(response.Body, `"ownerReferences":\[`, `"hidden":[`)
	}
	return response, err
}

// withoutPreconditions forces each write to a member of the release, and lets no watch begin.
func withoutPreconditions(r *http.Request, next http.RoundTripper) (*http.Response, error) {
	query := r.URL.Query()
	if query.Has("watch") {
		return status(r, http.StatusForbidden), nil
	}
	if r.Body != nil && strings.Contains(r.URL.Path, "/member") {
		r.Body, r.ContentLength = replaced(r.Body, `,"resourceVersion":"\d\d+"`, "")
	}
	if query.Has("force") {
		query.Set("force", "true")
		r.URL.RawQuery = query.Encode()
	}
	return next.RoundTrip(r)
}

// withoutBackups has the server only pretend to store their Secrets.
func withoutBackups(r *http.Request, next http.RoundTripper) (*http.Response, error) {
	if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/secrets") {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return nil, err
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		if bytes.Contains(body, []byte("dunnage.backup.")) {
			r.URL.RawQuery += "&dryRun=All"
		}
	}
	return next.RoundTrip(r)
}

func replaced(body io.ReadCloser, pattern, with string) (io.ReadCloser, int64) {
	defer body.Close()
	data, _ := io.ReadAll(body) // What is cut off fails to parse.
	data = regexp.MustCompile(pattern).ReplaceAll(data, []byte(with))
	return io.NopCloser(bytes.NewReader(data)), int64(len(data))
}

func status(r *http.Request, code int) *http.Response {
	body := fmt.Sprintf(`{"apiVersion":"v1","kind":"Status","status":"Failure","code":%d,"message":"refused on purpose"}`, code)
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body)), Request: r}
}
