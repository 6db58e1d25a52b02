package view

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
)

// Kinds lists the kinds that are not built into Kubernetes.
type Kinds struct {
	APIs []Kind `json:"apis"`
	// OnlyNamespace is set for a caller who may not read the releases of all namespaces.
	OnlyNamespace string   `json:"onlyNamespace,omitempty"`
	Problems      []string `json:"problems,omitempty"`
	// RecordsForbidden is set for a caller who may read no release's record, and so cannot learn which release provides a kind.
	RecordsForbidden bool `json:"recordsForbidden,omitempty"`
}

// Kind is a kind and its state in the cluster.
type Kind struct {
	plan.API
	DisplayName string `json:"displayName,omitempty"`
	Description string `json:"description,omitempty"`
	// CRD is the name of its CRD, if that could be read.
	CRD            string   `json:"crd,omitempty"`
	StoredVersions []string `json:"storedVersions,omitempty"`
	// PendingMigration has the versions that objects may still be stored in, beside the storage version.
	PendingMigration []string       `json:"pendingMigration,omitempty"`
	Claims           []plan.Release `json:"claims,omitempty"`
	// CountedIn is set when the objects were counted in only this namespace.
	CountedIn string `json:"countedIn,omitempty"`
	// Forbidden is set when the caller may not list the objects.
	Forbidden bool `json:"forbidden,omitempty"`
}

// GroupKind returns the kind's identity.
func (k Kind) GroupKind() schema.GroupKind { return schema.GroupKind{Group: k.Group, Kind: k.Kind} }

// Query selects a page of a kind's objects.
type Query struct {
	Namespace string `json:"namespace,omitempty"`
	Search    string `json:"search,omitempty"`
}

// Matcher returns a function that reports whether a lower-case text contains every word of a search.
func Matcher(search string) func(text string) bool {
	words := strings.Fields(strings.ToLower(search))
	return func(text string) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
	}
}

// PageSize is the number of rows on a page.
const PageSize = 50

// Paging places a page within a list.
type Paging struct {
	Page int `json:"page"` // From 1.
	Size int `json:"pageSize"`
	// Total is nil where the server does not say.
	Total *int `json:"total,omitempty"`
	More  bool `json:"more"`
}

// PageOf returns one page of a list.
func PageOf[T any](list []T, page, size int) ([]T, Paging) {
	start, end := min((page-1)*size, len(list)), min(page*size, len(list))
	return append([]T{}, list[start:end]...), Paging{Page: page, Size: size, Total: new(len(list)), More: end < len(list)}
}

// ObjectList is one page of a kind's objects.
type ObjectList struct {
	Kind Kind `json:"api"`
	Query
	Paging
	// OnlyNamespace is set when all namespaces were asked for, and the caller may read only this one.
	OnlyNamespace string `json:"onlyNamespace,omitempty"`
	// Namespaces are those to choose from, if they could be read.
	Namespaces []string `json:"-"`
	Columns    []Column `json:"columns"`
	Rows       []Row    `json:"rows"`
	Problem    string   `json:"problem,omitempty"`
}

// Column is a printer column.
type Column struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
}

// Row is one object, with a cell for each column.
type Row struct {
	Ref bundle.Ref `json:"object"`
	// Health is empty for an object that reports none.
	Health plan.Health `json:"health,omitempty"`
	// Message says why the object is not ready.
	Message string    `json:"message,omitempty"`
	Created time.Time `json:"created,omitzero"`
	Cells   []string  `json:"cells"`
}

// NeedsMessage reports whether the row has a message that none of its cells gives already.
func (r Row) NeedsMessage() bool {
	const leastWords = 3 // A shorter cell, such as "False", may be in the message and not be the cause.
	return r.Message != "" && !slices.ContainsFunc(r.Cells, func(cell string) bool {
		return len(strings.Fields(cell)) >= leastWords && strings.Contains(r.Message, fmt.Sprintf("%.100s", cell))
	})
}

// Schema is the fields of one version of a kind.
type Schema struct {
	Kind    Kind    `json:"api"`
	Version string  `json:"version"`
	Fields  []Field `json:"fields"`
	Problem string  `json:"problem,omitempty"`
}

// Field is one node of a schema. The fields of a list or a map are those of its items.
type Field struct {
	Name        string `json:"name"`
	Type        string `json:"type"`
	Required    bool   `json:"required,omitempty"`
	Description string `json:"description,omitempty"`
	// Rules are its default and its constraints, in words.
	Rules  []string `json:"rules,omitempty"`
	Fields []Field  `json:"fields,omitempty"`
}
