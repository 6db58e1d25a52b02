package read

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/console/live"
	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/health"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

const (
	// maxCell bounds a cell, which may be a whole status message.
	maxCell = 300
	// maxNamespaces bounds the suggestions of the namespace filter.
	maxNamespaces = 500
)

// table is the first rows of a kind, or all of them.
type table struct {
	columns []view.Column
	rows    []view.Row
	// texts has the lower-case text that a search matches against, for each row.
	texts []string
	more  bool
	// left is the number of remaining rows, if the server reports it.
	left *int64
}

// ObjectList returns one page of a kind's objects. Only a search reads them all.
func (r *Reader) ObjectList(ctx context.Context, name string, query view.Query, page int) (*view.ObjectList, error) {
	kind, kinds, err := r.kind(ctx, name)
	if err != nil {
		return nil, err
	}
	described, crd := r.oneKind(ctx, kind, kinds)
	v := &view.ObjectList{
		Kind: described, Query: query, Paging: view.Paging{Page: page, Size: view.PageSize},
		Columns: []view.Column{}, Rows: []view.Row{},
	}
	if described.Presence != plan.Installed {
		return v, nil
	}
	v.Namespace = ""
	if kind.Namespaced {
		v.Namespace, v.Namespaces = query.Namespace, r.namespaces(ctx)
	}
	source := tableSource{cluster: r.cluster, kind: described, crd: crd}
	read := func(namespace string) (*table, error) {
		source.redactorFor = r.rowRedactors(ctx)
		if query.Search == "" {
			return source.read(alone(ctx), namespace, page*view.PageSize)
		}
		type key struct{ live.Topic }
		topic := live.Topic{Resource: resourceOf(described), Namespace: namespace}
		return live.Costly(alone(ctx), r.hub, key{topic}, func(ctx context.Context) (*table, error) {
			return source.read(ctx, namespace, 0)
		})
	}
	var t *table
	if v.Namespace == "" {
		t, v.OnlyNamespace, err = anywhere(ctx, kind.Namespaced, read)
	} else {
		t, err = read(v.Namespace)
	}
	v.Problem = problem(err)
	if v.Problem == "" {
		t.fill(v)
	}
	return v, nil
}

func (t *table) fill(v *view.ObjectList) {
	var found []view.Row
	wanted := view.Matcher(v.Search)
	for i, row := range t.rows {
		if wanted(t.texts[i]) {
			found = append(found, row)
		}
	}
	v.Columns = t.columns
	v.Rows, v.Paging = view.PageOf(found, v.Page, view.PageSize)
	if t.more {
		v.More, v.Total = true, nil
		if t.left != nil {
			v.Total = new(len(found) + int(*t.left))
		}
	}
}

// namespaces returns suggestions for the namespace filter. A user who may not list namespaces gets none, and can still type a name.
func (r *Reader) namespaces(ctx context.Context) (names []string) {
	if list, err := r.cluster.Metadata.Resource(meta.Core("namespaces")).List(ctx, metav1.ListOptions{Limit: maxNamespaces}); err == nil {
		for _, namespace := range list.Items {
			names = append(names, namespace.Name)
		}
	}
	return names
}

// tableSource lists a kind as a Table, so that the API server computes the printer columns.
type tableSource struct {
	cluster *kube.Cluster
	kind    view.Kind
	// crd is nil for a kind that has none, or whose CRD cannot be read.
	crd *meta.CRD
	// redactorFor returns the redactor for a row.
	redactorFor func(*unstructured.Unstructured) *redact.Redactor
}

// tablePage is metav1.Table, with each row's object decoded in the same pass.
type tablePage struct {
	Metadata metav1.ListMeta                `json:"metadata"`
	Columns  []metav1.TableColumnDefinition `json:"columnDefinitions"`
	Rows     []struct {
		Cells  []any          `json:"cells"`
		Object map[string]any `json:"object"`
	} `json:"rows"`
}

// read returns the first limit rows, or all rows if limit is zero.
func (s tableSource) read(ctx context.Context, namespace string, limit int) (*table, error) {
	t := &table{}
	request := func(options metav1.ListOptions) (*tablePage, string, error) {
		if limit > 0 {
			options.Limit = min(options.Limit, int64(limit-len(t.rows)))
		}
		page, err := s.page(ctx, namespace, options)
		if err != nil {
			return nil, "", err
		}
		if limit > 0 && len(t.rows)+len(page.Rows) >= limit {
			return page, "", nil
		}
		return page, page.Metadata.Continue, nil
	}
	err := kube.Pages(ctx, kube.Selection{Resource: resourceOf(s.kind), Namespace: namespace}, request, func(page *tablePage) error {
		s.add(t, page)
		t.more, t.left = page.Metadata.Continue != "", page.Metadata.RemainingItemCount
		return nil
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}

func (s tableSource) page(ctx context.Context, namespace string, options metav1.ListOptions) (*tablePage, error) {
	resource, root, include := resourceOf(s.kind), "/apis", metav1.IncludeMetadata
	if resource.Group == "" {
		root = "/api"
	}
	ref := bundle.Ref{Group: s.kind.Group, Kind: s.kind.Kind}
	if meta.IsCustomResource(ref) || meta.IsWorkload(ref) || meta.IsAPIService(ref) || ref.Kind == "Event" {
		include = metav1.IncludeObject // The whole object is needed to judge its health, or to redact its cells.
	}
	result := s.cluster.Core.CoreV1().RESTClient().Get().AbsPath(root, resource.Group, resource.Version).
		NamespaceIfScoped(namespace, namespace != "").Resource(resource.Resource).
		Param("limit", strconv.FormatInt(options.Limit, 10)).Param("continue", options.Continue).Param("includeObject", string(include)).
		SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").Do(ctx)
	data, err := result.Raw()
	if err != nil {
		return nil, result.Error()
	}
	page := &tablePage{}
	return page, utiljson.Unmarshal(data, page)
}

// add appends a page to a table. It leaves out the name and age columns, which every row has anyway, and a built-in kind's wide columns.
func (s tableSource) add(t *table, page *tablePage) {
	var shown []int
	t.columns = []view.Column{}
	for i, column := range page.Columns {
		isAge := slices.Contains([]string{"age", "created at"}, strings.ToLower(column.Name))
		isBuiltInWide := column.Priority != 0 && meta.BuiltIn(s.kind.Group)
		if column.Format != "name" && !isAge && !isBuiltInWide {
			shown, t.columns = append(shown, i), append(t.columns, view.Column{Name: column.Name, Description: column.Description})
		}
	}
	for _, raw := range page.Rows {
		object := &unstructured.Unstructured{Object: raw.Object}
		verdict, secrets := healthOf(object, s.crd), s.redactorFor(object)
		row := view.Row{
			Ref:     bundle.Ref{Group: s.kind.Group, Kind: s.kind.Kind, Namespace: object.GetNamespace(), Name: object.GetName()},
			Health:  verdict.Health,
			Created: object.GetCreationTimestamp().Time,
			Cells:   make([]string, len(shown)),
		}
		if verdict.Health == plan.Failing || verdict.Health == plan.Progressing {
			row.Message = cell(secrets.Text(verdict.Message))
		}
		for i, column := range shown {
			if column < len(raw.Cells) {
				// A cell is redacted like a field with the column's name, such as an Event's "message" or a custom resource's "password".
				name := strings.ToLower(page.Columns[column].Name)
				row.Cells[i] = cell(secrets.Value(redact.Place{}.Field(raw.Object, name), raw.Cells[column]))
			}
		}
		searched := []string{row.Ref.Namespace + "/" + row.Ref.Name, string(row.Health), row.Message, labels.Set(object.GetLabels()).String()}
		searched = append(searched, row.Cells...)
		t.rows, t.texts = append(t.rows, row), append(t.texts, strings.ToLower(strings.Join(searched, "\n")))
	}
}

func cell(value any) string {
	text, isText := value.(string)
	if !isText && value != nil {
		data, _ := json.Marshal(value) // It came from JSON.
		text = string(data)
	}
	if len([]rune(text)) > maxCell {
		return fmt.Sprintf("%.*s…", maxCell, text)
	}
	return text
}

// healthOf judges an object's health. It returns the zero verdict for an object of a kind that does not report any.
func healthOf(object *unstructured.Unstructured, crd *meta.CRD) health.Verdict {
	ref, version := bundle.Object{Unstructured: object}.Ref(), object.GroupVersionKind().Version
	whole := object.GetKind() != "PartialObjectMetadata"
	definition := meta.Version(crd, version)
	lacksStatus := definition != nil && !meta.HasStatus(definition)
	mayHaveStatus := meta.IsCustomResource(ref) && !lacksStatus
	reportsHealth := mayHaveStatus || meta.HasRule(object) || meta.HasReadiness(ref)
	switch {
	case object.GetDeletionTimestamp() != nil:
		return health.Verdict{Health: plan.Terminating, Message: "it is being deleted"}
	case whole && reportsHealth:
		return health.Of(object, meta.ReportsReady(crd, version))
	}
	return health.Verdict{}
}
