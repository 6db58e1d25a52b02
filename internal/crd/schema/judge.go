package schema

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// HarmKind is what a change to a CRD does to a field of an object.
type HarmKind int

// The kinds of harm.
const (
	Lost           HarmKind = iota + 1 // Its value is pruned.
	Invalid                            // It was valid, and is not any more.
	Defaulted                          // It has no value, and gets one.
	DefaultDiffers                     // Its value may be only a default, and that changes.
)

// Harm is one thing that a change to a CRD does to an object.
type Harm struct {
	Kind HarmKind
	// Field is a path such as "spec.ports[*].name", or empty for the whole object.
	Field string
	// Detail says why a field is invalid, or when it is lost if that is not at once.
	Detail string
}

// InStatus reports whether a field is part of the status, which a controller can work out again.
func InStatus(field string) bool { return field == "status" || strings.HasPrefix(field, "status.") }

// JudgeOptions say what the run does to objects besides changing their CRD.
type JudgeOptions struct {
	// Project returns an object as the run will leave it: the same pointer if it
	// stays as it is, and nil if it goes.
	Project func(*unstructured.Unstructured) *unstructured.Unstructured
	// Rewrites says that all objects are rewritten in the new storage version
	// before a schema narrows. That is taken for granted where a stored version or
	// its conversion webhook goes.
	Rewrites bool
}

// Judge says what replacing one CRD by another does to stored objects. It is
// safe for concurrent use.
type Judge struct {
	upgrade
	project func(*unstructured.Unstructured) *unstructured.Unstructured
	// compile fills in before, after, unchanged and lenient when the first object is judged. Many kinds have no objects.
	compile       func() error
	before, after map[string]*endpoint
	// unchanged are the versions that treat an object as they did.
	unchanged map[string]bool
	// lenient are the versions that accept every object that they accepted before.
	lenient map[string]bool
	// since is when from's spec was last written, if that is known.
	since time.Time
}

// NewJudge returns a Judge of the change from a live CRD to another.
func NewJudge(from, to CRD, opts JudgeOptions) (*Judge, error) {
	j := &Judge{upgrade: newUpgrade(from, to, opts.Rewrites), project: opts.Project, unchanged: map[string]bool{}, lenient: map[string]bool{}}
	if j.storage == "" {
		return nil, noStorage(to)
	}
	j.compile = sync.OnceValue(j.compileSchemas)
	for _, entry := range from.ManagedFields {
		ownsSpec := entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:spec"`))
		if ownsSpec && entry.Time != nil && entry.Time.After(j.since) {
			j.since = entry.Time.Time
		}
	}
	return j, nil
}

// compileSchemas fails if a schema is unusable.
func (j *Judge) compileSchemas() (err error) {
	if j.before, err = NewValidator(j.from).all(); err != nil {
		return err
	}
	if j.after, err = NewValidator(j.to).all(); err != nil {
		return err
	}
	for name := range j.after {
		if j.before[name] != nil {
			diff := Diff{Changes: compareVersion(j.from, j.to, name)}
			j.unchanged[name], j.lenient[name] = diff.cosmetic(), !diff.prunesOrRejects()
		}
	}
	storageChanges := j.movesStorage() || !j.unchanged[j.storage]
	if !hasWebhook(j.to) && storageChanges {
		// The defaults of the storage version show in all the others.
		others := func(name string, _ bool) bool { return name != j.storage }
		maps.DeleteFunc(j.unchanged, others)
		maps.DeleteFunc(j.lenient, others)
	}
	return nil
}

// Versions returns the versions that each object must be read through. There are none
// only if the live CRD serves none.
func (j *Judge) Versions() []string { return j.reads() }

// Gaps returns what cannot be judged beforehand.
func (j *Judge) Gaps() []Gap { return j.gaps() }

// Matters reports whether the change can prune or invalidate what one of Versions shows. The
// other versions are read in case a webhook is down.
func (j *Judge) Matters(version string) bool { return !hasWebhook(j.from) || j.matters(version) }

// Needs reports whether stored data could be lost unnoticed if objects were not
// read through one of Versions.
func (j *Judge) Needs(version string) bool {
	if !j.Matters(version) {
		return false
	}
	if version == j.storage {
		return true
	}
	return stores(j.from, version) && j.prunes(version)
}

// Prunes reports whether the change can take a field from any stored object.
func (j *Judge) Prunes() bool { return slices.ContainsFunc(j.stored, j.prunes) }

// Object returns the harms to one object, given as it is read through each of
// Versions. They are sorted, with one for each kind and field.
func (j *Judge) Object(ctx context.Context, views ...*unstructured.Unstructured) ([]Harm, error) {
	if err := j.compile(); err != nil {
		return nil, err
	}
	var harms []Harm
	for _, f := range j.forms(views) {
		harms = append(harms, j.judge(ctx, f)...)
	}
	slices.SortFunc(harms, func(a, b Harm) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Field, b.Field), cmp.Compare(a.Detail, b.Detail))
	})
	return slices.CompactFunc(harms, func(a, b Harm) bool { return a.Kind == b.Kind && a.Field == b.Field }), ctx.Err()
}

// form is one shape of an object.
type form struct {
	// stored is the object now, and content is what the run leaves of it.
	stored, content map[string]any
	// versions are those of the live CRD that the shape may be in.
	versions []string
	// writers are the versions that clients write the object through.
	writers []string
	// written says that the run writes it.
	written bool
	// fresh says that it was written under the live CRD, which stored its defaults.
	fresh bool
}

func (j *Judge) forms(views []*unstructured.Unstructured) []form {
	if !hasWebhook(j.from) && len(views) > 1 {
		whole := views[0].Object
		for _, view := range views[1:] {
			whole, _ = Overlay(whole, view.Object).(map[string]any)
		}
		views = []*unstructured.Unstructured{{Object: whole}}
	}
	var forms []form
	for _, view := range views {
		projected := view
		if j.project != nil {
			projected = j.project(view)
		}
		version := view.GroupVersionKind().Version
		convertedAway := j.convertsFirst() && version != j.storage
		if projected == nil || convertedAway {
			continue
		}
		f := form{
			stored: withoutManagedFields(view), content: withoutManagedFields(projected), versions: []string{version}, written: projected != view,
		}
		f.writers, f.fresh = j.history(view)
		if !hasWebhook(j.from) {
			f.versions = j.storedIn(f.stored)
		}
		forms = append(forms, f)
	}
	return forms
}

// storedIn returns the versions that an object may be stored in, with no webhook.
// A read prunes by the version that it is stored in, so that version has all of its fields.
func (j *Judge) storedIn(content map[string]any) []string {
	if len(j.stored) == 1 {
		return j.stored
	}
	wouldPrune := func(name string) bool { return !reflect.DeepEqual(j.before[name].pruned(content), content) }
	storedIn := slices.DeleteFunc(slices.Clone(j.stored), wouldPrune)
	if len(storedIn) == 0 {
		return j.stored
	}
	return storedIn
}

// history finds a form's writers and fresh in an object's managedFields. An object that has
// none may have been written through any version.
func (j *Judge) history(obj *unstructured.Unstructured) (writers []string, fresh bool) {
	fresh = j.from.Generation == 1
	for _, entry := range obj.GetManagedFields() {
		if gv, err := schema.ParseGroupVersion(entry.APIVersion); err == nil && !slices.Contains(writers, gv.Version) {
			writers = append(writers, gv.Version)
		}
		if entry.Time != nil && !j.since.IsZero() && entry.Time.After(j.since) {
			fresh = true
		}
	}
	if len(writers) == 0 {
		writers = versionsWhere(j.from, serves)
	}
	return writers, fresh
}

// withoutManagedFields returns an object without its managedFields, which are much of
// its size and which no schema sees. It shares memory with obj.
func withoutManagedFields(obj *unstructured.Unstructured) map[string]any {
	content := maps.Clone(obj.Object)
	if metadata, ok := content["metadata"].(map[string]any); ok {
		metadata = maps.Clone(metadata)
		delete(metadata, "managedFields")
		content["metadata"] = metadata
	}
	return content
}
