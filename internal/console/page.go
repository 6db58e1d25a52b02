package console

import (
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/duration"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// page is the input of a template.
type page struct {
	Cluster string
	Data    any
	Status  int
	Quick   bool
	// Choices are the kinds that the URL may mean, if it is ambiguous.
	Choices []schema.GroupKind
	request *http.Request
}

// templates has the template of each page by its name.
type templates map[string]*template.Template

// parsePages joins each file of pages/ with the layout and the shared parts.
func parsePages() (templates, error) {
	names, err := fs.Glob(files, "pages/*.html")
	pages := templates{}
	for _, name := range names {
		t, err := template.New("").Funcs(functions()).ParseFS(files, "pages/shared/*.html", name)
		if err != nil {
			return nil, err
		}
		pages[strings.TrimSuffix(path.Base(name), ".html")] = t
	}
	return pages, err
}

func functions() template.FuncMap {
	return template.FuncMap{
		"releaseURL": func(r plan.Release) string { return address("releases", r.Namespace, r.Name) },
		"kindURL":    func(kind schema.GroupKind) string { return address("apis", kind.String()) },
		"objectURL":  func(r bundle.Ref) string { return address("objects", r.GroupKind().String(), r.Namespace, r.Name) },
		"crd":        meta.CRDRef,
		"age":        func(t time.Time) string { return duration.ShortHumanDuration(max(0, time.Since(t))) },
		"stamp":      func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
		"number":     func(n int) string { return message.NewPrinter(language.English).Sprint(n) },
		"count":      tally.Of,
		"join":       strings.Join,
		"lines":      func(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") },
		"begins":     strings.HasPrefix,
		"ends":       strings.HasSuffix,
		"among":      slices.Contains[[]string],
		"sum":        func(a, b int) int { return a + b },
		"half":       func(n int) int { return n / 2 },
		"first":      func(n int, refs []bundle.Ref) []bundle.Ref { return refs[:min(n, len(refs))] },
		"newest":     func(all []plan.Revision) []plan.Revision { all = slices.Clone(all); slices.Reverse(all); return all },
	}
}

func address(parts ...string) (escaped string) {
	for _, part := range parts {
		if part != "" {
			escaped += "/" + url.PathEscape(part)
		}
	}
	return escaped
}

// Path returns the path of the page's URL.
func (p page) Path() string { return p.request.URL.EscapedPath() }

// Section is the part of the console that the page belongs to.
func (p page) Section() string {
	if p.Release().Name != "" {
		return "releases"
	}
	return strings.Split(p.Path()+"/", "/")[1]
}

// Param returns a query parameter of the page's URL.
func (p page) Param(name string) string { return p.request.URL.Query().Get(name) }

// JSON returns the URL of the same data as JSON.
func (p page) JSON() string { return apiPrefix + p.request.URL.RequestURI() }

// With returns the page's URL with one query parameter set, or removed if the value is empty. Paging is reset to the first page.
func (p page) With(name string, value any) string {
	query := p.request.URL.Query()
	query.Del("page")
	query.Set(name, fmt.Sprint(value))
	if value == "" {
		query.Del(name)
	}
	return strings.TrimSuffix(p.Path()+"?"+query.Encode(), "?")
}

// Release returns the release that the page's URL names, if any.
func (p page) Release() plan.Release {
	if namespace, name, ok := strings.Cut(p.Param("release"), "/"); ok && p.Path() == "/apis" {
		return plan.Release{Namespace: namespace, Name: name}
	}
	return plan.Release{Namespace: p.request.PathValue("namespace"), Name: p.request.PathValue("release")}
}

// WithKind returns the page's URL with another kind in its path.
func (p page) WithKind(kind schema.GroupKind) string {
	parts := strings.Split(p.Path(), "/")
	parts[2] = url.PathEscape(kind.String()) // Both /apis/KIND and /objects/KIND have it there.
	return strings.TrimSuffix(strings.Join(parts, "/")+"?"+p.request.URL.RawQuery, "?")
}
