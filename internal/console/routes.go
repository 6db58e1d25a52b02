package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"

	"dunnage.dev/dunnage/internal/console/read"
	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/release/store"
	"dunnage.dev/dunnage/plan"
)

const (
	apiPrefix = "/api/v1"
	maxNumber = 1_000_000
	maxSearch = 256
)

// A route is served twice: as a page, and under apiPrefix as JSON.
type route struct {
	pattern, page string
	read          func(context.Context, request) (any, error)
}

// request contains the validated parameters of an HTTP request.
type request struct {
	view.Query
	release        plan.Release
	kind, object   string
	page, from, to int
	crds           bool
	version        string
	// ofRelease limits the list of kinds to those of one release, given as "namespace/name".
	ofRelease string
	// quick leaves out what is slow to read. The page's script then fetches the complete page.
	quick bool
}

// badRequest is an error in a URL's parameters.
type badRequest struct{ error }

func routesOf(s views) []route {
	object := func(ctx context.Context, r request) (any, error) {
		return s.Object(ctx, r.kind, r.Namespace, r.object, r.quick)
	}
	return []route{
		{"/releases", "releases", func(ctx context.Context, r request) (any, error) { return s.Releases(ctx, r.quick) }},
		{"/graph", "graph", func(ctx context.Context, r request) (any, error) { return s.Graph(ctx, r.quick) }},
		{"/releases/{namespace}/{release}", "release", func(ctx context.Context, r request) (any, error) {
			return s.Release(ctx, r.release)
		}},
		{"/releases/{namespace}/{release}/history", "history", func(ctx context.Context, r request) (any, error) {
			return s.History(ctx, r.release, r.from, r.to)
		}},
		{"/releases/{namespace}/{release}/removal", "removal", func(ctx context.Context, r request) (any, error) {
			return s.Removal(ctx, r.release, r.crds)
		}},
		{"/doctor", "doctor", func(ctx context.Context, r request) (any, error) { return s.Doctor(ctx, r.quick) }},
		{"/apis", "kinds", func(ctx context.Context, r request) (any, error) {
			return s.Kinds(ctx, r.ofRelease, r.Search, r.quick)
		}},
		{"/apis/{kind}", "objects", func(ctx context.Context, r request) (any, error) {
			return s.ObjectList(ctx, r.kind, r.Query, r.page)
		}},
		{"/apis/{kind}/schema", "schema", func(ctx context.Context, r request) (any, error) { return s.Schema(ctx, r.kind, r.version) }},
		{"/objects/{kind}/{object}", "object", object},
		{"/objects/{kind}/{namespace}/{object}", "object", object},
		{"/", "", func(context.Context, request) (any, error) { return nil, fmt.Errorf("this page %w", read.ErrAbsent) }},
	}
}

func (c *console) routes() http.Handler {
	mux := http.NewServeMux()
	for _, route := range routesOf(c.views) {
		mux.HandleFunc("GET "+route.pattern, func(w http.ResponseWriter, r *http.Request) { c.servePage(w, r, route) })
		mux.HandleFunc("GET "+apiPrefix+route.pattern, func(w http.ResponseWriter, r *http.Request) { serveJSON(w, r, route) })
	}
	mux.Handle("GET /{$}", http.RedirectHandler("/releases", http.StatusFound))
	mux.Handle("GET /assets/{file}", http.FileServerFS(assets))
	return c.chooseNamespace(mux)
}

func isAPI(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, apiPrefix+"/") }

func (route route) answer(ctx context.Context, r *http.Request, quick bool) (any, error) {
	parsed, err := parse(r)
	if err != nil {
		return nil, badRequest{err}
	}
	parsed.quick = quick
	return route.read(ctx, parsed)
}

func parse(r *http.Request) (request, error) {
	query := r.URL.Query()
	var mistakes []error
	check := func(ok bool, format string, args ...any) {
		if !ok {
			mistakes = append(mistakes, fmt.Errorf(format, args...))
		}
	}
	number := func(name string, least, absent int) int {
		if query.Get(name) == "" {
			return absent
		}
		n, err := strconv.Atoi(query.Get(name))
		check(err == nil && n >= least && n <= maxNumber, "%s must be a number from %d to %d", name, least, maxNumber)
		return n
	}
	p := request{
		Query:   view.Query{Namespace: r.PathValue("namespace"), Search: strings.TrimSpace(query.Get("q"))},
		release: plan.Release{Namespace: r.PathValue("namespace"), Name: r.PathValue("release")},
		kind:    r.PathValue("kind"), object: r.PathValue("object"),
		page: number("page", 1, 1), from: number("from", 0, -1), to: number("to", 0, -1),
		crds: query.Get("crds") == "true", version: query.Get("version"), ofRelease: query.Get("release"),
	}
	if p.kind != "" && p.object == "" {
		p.Namespace = strings.ToLower(strings.TrimSpace(query.Get("namespace")))
	}
	check(p.Namespace == "" || len(validation.IsDNS1123Label(p.Namespace)) == 0, "%q is not a valid namespace", p.Namespace)
	check(len(content.IsPathSegmentName(p.object)) == 0, "%q is not a valid object name", p.object)
	check(p.release.Name == "" || store.CheckName(p.release.Name) == nil, "%q is not a valid release name", p.release.Name)
	check(p.crds || query.Get("crds") == "" || query.Get("crds") == "false", "crds must be true or false")
	check(len(p.Search) <= maxSearch, "a search may have %d bytes at most", maxSearch)
	return p, errors.Join(mistakes...)
}
