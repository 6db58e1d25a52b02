package plane

import (
	"encoding/json"
	"net/http"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"

	"dunnage.dev/dunnage/internal/sandbox/wire"
)

// podWatches remembers the watches that Pods have been allowed to open. It keeps one that has ended, since an informer
// may wait for half a minute before it opens the next.
type podWatches struct {
	mu   sync.Mutex
	seen sets.Set[wire.Watch]
}

// install looks at each request after it has been authorized.
func (p *podWatches) install(config *app.Config) {
	front := config.Aggregator.GenericConfig
	build := front.BuildHandlerChainFunc
	front.BuildHandlerChainFunc = func(api http.Handler, c *server.Config) http.Handler {
		return build(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			p.note(r)
			api.ServeHTTP(w, r)
		}), c)
	}
}

func (p *podWatches) note(r *http.Request) {
	asked, isParsed := request.RequestInfoFrom(r.Context())
	caller, isKnown := request.UserFrom(r.Context())
	if !isParsed || !isKnown || asked.Verb != "watch" {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, pod := range caller.GetExtra()[serviceaccount.PodUIDKey] {
		p.seen.Insert(wire.Watch{
			Pod: types.UID(pod), Group: asked.APIGroup, Resource: asked.Resource, Namespace: asked.Namespace,
			Labels: r.URL.Query().Get("labelSelector"), Fields: r.URL.Query().Get("fieldSelector"),
		})
	}
}

// ServeHTTP serves wire.WatchesPath.
func (p *podWatches) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	p.mu.Lock()
	all := p.seen.UnsortedList()
	p.mu.Unlock()
	_ = json.NewEncoder(w).Encode(all)
}
