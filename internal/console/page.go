package console

import (
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/duration"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/console/drawing"
	"dunnage.dev/dunnage/internal/console/view"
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

// pager is the input of the template of that name.
type pager struct {
	view.Paging
	First, Last    int
	Previous, Next string
}

// Pager returns the pager for a page that has the given number of rows.
func (p page) Pager(paging view.Paging, rows int) pager {
	first := (paging.Page - 1) * paging.Size
	return pager{
		Paging: paging, First: first + 1, Last: first + rows,
		Previous: p.With("page", paging.Page-1), Next: p.With("page", paging.Page+1),
	}
}

// At makes the pager's links lead to the element with an ID, for a list that is not at the top of its page.
func (p pager) At(id string) pager {
	p.Previous, p.Next = p.Previous+"#"+id, p.Next+"#"+id
	return p
}

// paged is the part of a list that the page's URL asks for.
type paged[T any] struct {
	Rows  []T
	Pager pager
}

func pageOf[T any](p page, all []T) paged[T] {
	number, _ := strconv.Atoi(p.Param("page")) // The route has checked it.
	rows, paging := view.PageOf(all, max(1, number), view.PageSize)
	return paged[T]{rows, p.Pager(paging, len(rows))}
}

// Differences returns the requested page of a history's differences.
func (p page) Differences(h *view.History) paged[view.Difference] { return pageOf(p, h.Differences) }

// affectedRow is an object that a finding is about.
type affectedRow struct {
	Ref     bundle.Ref
	Finding *plan.Finding
}

// Affected returns the requested page of the objects that a removal's findings name, and that match the search.
func (p page) Affected(removal *view.Removal) paged[affectedRow] {
	var rows []affectedRow
	wanted := view.Matcher(p.Param("q"))
	for i, finding := range removal.Findings {
		for _, ref := range finding.Affected {
			if wanted(strings.ToLower(fmt.Sprintln(ref, ref.Group, finding.Code, finding.Ref.Name))) {
				rows = append(rows, affectedRow{ref, &removal.Findings[i]})
			}
		}
	}
	return pageOf(p, rows)
}

// WithKind returns the page's URL with another kind in its path.
func (p page) WithKind(kind schema.GroupKind) string {
	parts := strings.Split(p.Path(), "/")
	parts[2] = url.PathEscape(kind.String()) // Both /apis/KIND and /objects/KIND have it there.
	return strings.TrimSuffix(strings.Join(parts, "/")+"?"+p.request.URL.RawQuery, "?")
}

// releaseParts is the graph and the table on a release's page.
type releaseParts struct {
	*drawing.Drawing
	Grouped, MayUngroup bool
	// Rows are one page of the objects of the chosen kind that match the search, the worst first.
	Rows  []objectRow
	Pager pager
}

type objectRow struct {
	plan.ObjectStatus
	// After has the object's edges by reason.
	After map[string][]view.Node
}

// Parts draws a release, and picks the objects to list.
func (p page) Parts(release *view.Release) releaseParts {
	parts := releaseParts{MayUngroup: release.Total <= drawing.MaxBoxes}
	groupedByDefault := p.Param("group") == "" && release.Total > drawing.Large
	parts.Grouped = !parts.MayUngroup || groupedByDefault || p.Param("group") == "kind"
	kind := schema.ParseGroupKind(p.Param("kind"))
	parts.Drawing = drawing.Draw(release, parts.Grouped, kind)

	objects := slices.Clone(release.Objects)
	if !kind.Empty() {
		objects = slices.DeleteFunc(objects, func(o plan.ObjectStatus) bool { return o.Ref.GroupKind() != kind })
	}
	wanted := view.Matcher(p.Param("q"))
	objects = slices.DeleteFunc(objects, func(o plan.ObjectStatus) bool {
		return !wanted(strings.ToLower(fmt.Sprintln(o.Ref, o.Ref.Group, o.Health, o.Message)))
	})
	slices.SortStableFunc(objects, func(a, b plan.ObjectStatus) int { return view.Badness(b.Health) - view.Badness(a.Health) })
	listed := pageOf(p, objects)
	after := map[bundle.Ref]map[string][]view.Node{}
	for _, object := range listed.Rows {
		after[object.Ref] = map[string][]view.Node{}
		parts.Rows = append(parts.Rows, objectRow{object, after[object.Ref]})
	}
	for _, edge := range release.Edges {
		if reasons := after[edge.To.Ref]; reasons != nil {
			reasons[edge.Reason] = append(reasons[edge.Reason], edge.From)
		}
	}
	parts.Pager = listed.Pager
	return parts
}
