package console

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

func TestListsInABrowser(t *testing.T) {
	t.Parallel()
	inBrowser(t, map[string]func(*browser){
		"long lists": longLists, "a mistyped namespace": mistypedNamespace, "the cluster goes and returns": clusterGoes,
	})
}

// isInView is an expression that is true if the top of an element is within the window.
func isInView(id string) string {
	return fmt.Sprintf("(top => top >= -1 && top < innerHeight)(document.getElementById(%q).getBoundingClientRect().top)", id)
}

func longLists(b *browser) {
	objects := b.objects(noteCRD)
	var theirs []*unstructured.Unstructured
	for i := range 60 {
		objects = append(objects, sandboxtest.Ref("v1", "ConfigMap", b.Namespace, fmt.Sprintf("map-%02d", i)))
		theirs = append(theirs, b.note(fmt.Sprintf("theirs-%02d", i), "calm"))
	}
	b.install(bundleOf(objects...))
	b.kube.Apply(theirs...)

	b.open("/releases/$NS/shop?group=none")
	b.types("q", "MAP-")
	b.shows("#total", "60 found")
	b.follow("#next")
	b.shows("#objects", "51–60 of 60", "map-59", "!map-49", "!notes")
	b.holds(`scrollY > 0 && ` + isInView("objects") + ` && location.search == "?group=none&page=2&q=MAP-"`)
	b.open("/releases/$NS/shop?kind=ConfigMap&q=map-1")
	b.shows("#objects", "10 found", "map-19", "!map-20")
	b.screenshot("release-search")

	b.open("/releases/$NS/shop/removal?crds=true")
	b.shows("#removal", "See all 60 objects")
	b.follow("a.all")
	b.shows("#affected", "theirs-00", "theirs-49", "!theirs-50")
	b.follow("#next")
	b.shows("#affected", "theirs-59", "!theirs-49")
	b.holds(isInView("affected"))
	b.screenshot("removal")
	b.open("/releases/$NS/shop/removal?crds=true")
	b.types("q", "theirs-57")
	b.shows("#affected", "1 found", "theirs-57")
	awaitJSON(b.scene, "/releases/$NS/shop/removal?crds=true", func(v view.Removal) bool { return len(v.Findings[0].Affected) == 60 })
}

func mistypedNamespace(b *browser) {
	other := b.note("second", "calm")
	other.SetNamespace(sandboxtest.Namespace(b))
	b.kube.Apply(b.objects(noteCRD)[0], b.note("first", "calm"), b.note("third", "cross"), other)
	b.open("/apis/Note.$GROUP")
	b.types("namespace", strings.ToUpper(b.Namespace)+" ")
	b.shows("#instances", "first", "third", "!second")
	b.types("q", "calm")
	b.shows("#instances", "first", "!third", "!second")

	const hint = `document.getElementById("namespace-invalid").checkVisibility()`
	b.holds("!" + hint)
	b.types("namespace", "_")
	b.shows("#instances", "first", "second", "!third")
	b.holds(hint)
	b.screenshot("namespace")
}

func clusterGoes(b *browser) {
	var down atomic.Bool
	connected, cut := context.WithCancel(b.Context())
	defer cut()
	b.serve(sandboxtest.Intercept(b.config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if down.Load() {
			return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
		}
		if connected.Err() == nil && r.URL.Query().Has("watch") {
			r = r.WithContext(connected)
		}
		return next.RoundTrip(r)
	}), Options{})
	b.open("/apis/ConfigMap?namespace=$NS")
	down.Store(true)
	cut()
	b.shows("#live", "Cluster unreachable")
	b.screenshot("unreachable")
	down.Store(false)
	b.shows("#live", "Live")
	b.shows("#instances", "kube-root-ca.crt")
}
