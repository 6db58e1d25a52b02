package imagetest

import (
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"

	"dunnage.dev/dunnage/internal/sandbox/image"
)

// Registry serves images on loopback until its test ends.
type Registry struct {
	// Host is the address and port.
	Host string

	mu        sync.Mutex
	manifests map[string]Image // By the path of a tag's request.
	blobs     map[string]string
}

// NewRegistry starts an empty registry. Each of wrap sees its requests first, for example to ask for a login.
func NewRegistry(t T, wrap ...func(http.Handler) http.Handler) *Registry {
	t.Helper()
	r := &Registry{manifests: map[string]Image{}, blobs: map[string]string{}}
	var handler http.Handler = http.HandlerFunc(r.serve)
	for _, outer := range wrap {
		handler = outer(handler)
	}
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	r.Host = server.Listener.Addr().String()
	return r
}

// Push publishes an image under a name with a tag, such as "example.com/shop:1", and returns its name in this registry.
func (r *Registry) Push(name string, content Image) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	repository, tag, _ := strings.Cut(name, ":")
	r.manifests["/v2/"+repository+"/manifests/"+tag] = content
	for digest, file := range content.Blobs {
		r.blobs[digest.String()] = file
	}
	return r.Host + "/" + name
}

// From returns a value for --image-from that takes every image from this registry, under the name that Push was given.
func (r *Registry) From() string { return "*=" + r.Host + "/*" }

// Store returns a Store with a cache of its own that takes every image from this registry, so that no test can reach
// another. A Pod names an image as Push was given it.
func (r *Registry) Store(t T) *image.Store {
	t.Helper()
	from, err := image.ParseFrom(r.From())
	must(t, err)
	store, err := image.NewStore(image.Options{Dir: t.TempDir(), From: []image.From{from}})
	must(t, err)
	t.Cleanup(store.Close)
	return store
}

func (r *Registry) serve(w http.ResponseWriter, request *http.Request) {
	digest := path.Base(request.URL.Path)
	r.mu.Lock()
	if tagged, ok := r.manifests[request.URL.Path]; ok {
		digest = tagged.Digest.String()
		w.Header().Set("Content-Type", string(tagged.MediaType))
	}
	file, found := r.blobs[digest]
	r.mu.Unlock()
	switch {
	case found:
		http.ServeFile(w, request, file)
	case request.URL.Path != "/v2/":
		http.Error(w, `{"errors":[{"code":"MANIFEST_UNKNOWN","message":"manifest unknown"}]}`, http.StatusNotFound)
	}
}
