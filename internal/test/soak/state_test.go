package soak

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/release/store"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
)

// state is what etcd holds of a scene, as one line for each fact.
type state struct {
	facts sets.Set[string]
	// saved has the objects in the stage's backups. A disturbed stage may save more, never less.
	saved sets.Set[string]
}

func (want state) differences(got state) []string {
	var lines []string
	for _, fact := range sets.List(want.facts.Difference(got.facts).Union(want.saved.Difference(got.saved))) {
		lines = append(lines, "missing: "+fact)
	}
	for _, fact := range sets.List(got.facts.Difference(want.facts)) {
		lines = append(lines, "extra:   "+fact)
	}
	return lines
}

// compare waits for the controllers, and then fails unless the scene is as wanted.
func (s *scene) compare(st stage, how string, want state, runs ...ending) {
	s.Helper()
	deadline := time.Now().Add(30 * time.Second)
	for delay := 100 * time.Millisecond; ; delay *= 2 {
		got, backups := s.state(st)
		lines := want.differences(got)
		if len(lines) == 0 {
			maps.Copy(s.backups, backups)
			return
		}
		if time.Now().After(deadline) {
			s.Fatalf("%s: the end state is not that of an undisturbed run:\n%s\n\nthe runs: %s", how, strings.Join(lines, "\n"), runs)
		}
		time.Sleep(delay)
	}
}

// stored returns the scene's objects as etcd has them, less those that Kubernetes makes and ends on its own.
func (s *scene) stored() map[bundle.Ref]object {
	values, err := sandboxtest.Stored(s.Context(), s.sandbox, s.Namespace)
	s.check(err)
	objects := map[bundle.Ref]object{}
	for _, value := range values {
		o := &unstructured.Unstructured{}
		if value[0] == '{' {
			s.check(o.UnmarshalJSON(value))
		} else if typed, kind, err := scheme.Codecs.UniversalDeserializer().Decode(value, nil, nil); err == nil {
			o.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
			s.check(err)
			o.SetGroupVersionKind(*kind)
		} else {
			s.Fatalf("cannot decode %.80q: %v", value, err)
		}
		derived := slices.Contains([]string{"Event", "Pod", "ReplicaSet", "EndpointSlice", "APIService"}, o.GetKind())
		if !derived && o.GetName() != "default" && o.GetName() != "kube-root-ca.crt" {
			objects[bundle.Object{Unstructured: o}.Ref()] = o
		}
	}
	return objects
}

// state also returns the names of the backups that are new.
func (s *scene) state(st stage) (state, map[string]bool) {
	objects, now, backups := s.stored(), state{sets.New[string](), sets.New[string]()}, map[string]bool{}
	for ref, o := range objects {
		if s.born[o.GetUID()] == "" {
			s.born[o.GetUID()] = fmt.Sprintf("that of %s since %s", ref, st.name)
		}
	}
	alike := s.alike()
	note := func(to sets.Set[string], format string, args ...any) {
		to.Insert(s.anonymous(alike.Replace(fmt.Sprintf(format, args...))))
	}
	needed := s.describeRecord(objects, func(format string, args ...any) { note(now.facts, "record: "+format, args...) })
	for ref, o := range objects {
		switch labels := o.GetLabels(); meta.StoreUse(labels[meta.StoreLabel]) {
		case meta.StoreBackup:
			if name := labels[meta.StoreOwnerLabel]; labels[meta.StorePartLabel] == meta.PartHead && !s.backups[name] {
				backups[name] = true
				s.describeBackup(ref.Namespace, name, func(format string, args ...any) { note(now.saved, "backup: "+format, args...) })
			}
		case meta.StoreRecord:
			if labels[meta.StorePartLabel] == meta.PartKey {
				note(now.facts, "%s, a key of the record", ref)
			}
			if labels[meta.StorePartLabel] == meta.PartChunk && !needed[record.Blob(strings.Split(ref.Name, ".")[2])] {
				note(now.facts, "%s, which the record does not need", ref)
			}
		default:
			s.describe(o, func(text string) { note(now.facts, "%s: %s", ref, text) })
		}
	}
	return now, backups
}

// alike replaces UIDs and certificates with what they stand for.
func (s *scene) alike() *strings.Replacer {
	var pairs []string
	for uid, whose := range s.born {
		pairs = append(pairs, string(uid), whose)
	}
	return strings.NewReplacer(append(pairs, s.certificates...)...)
}

// certificatesOf returns each value of the operator's Secret, followed by its key.
func certificatesOf(f *fixture.Fixture) (pairs []string) {
	for _, o := range f.Operator(fixture.Options{Webhooks: true}) {
		data, _, _ := unstructured.NestedStringMap(o.Object, "data")
		for key, value := range data {
			pairs = append(pairs, value, key)
		}
	}
	return pairs
}

// describe tells of each field of an object, and of each owner of one.
func (s *scene) describe(o object, tell func(string)) {
	ref := bundle.Object{Unstructured: o}.Ref()
	for _, e := range o.GetManagedFields() {
		if e.Subresource == "status" && !meta.IsCustomResource(ref) {
			continue
		}
		set := &fieldpath.Set{}
		s.check(set.FromJSON(e.FieldsV1.GetRawReader()))
		for path := range set.All() {
			tell(fmt.Sprintf("%s is owned by %s (%s, %s)", path, e.Manager, e.Operation, e.APIVersion))
		}
	}
	o = o.DeepCopy()
	if !meta.IsCustomResource(ref) {
		o.Object["status"], _, _ = unstructured.NestedFieldNoCopy(o.Object, "status", "storedVersions")
	}
	mayDiffer := []string{"managedFields", "creationTimestamp", "generation", "observedGeneration", "deployment.kubernetes.io/revision", "clusterIP", "clusterIPs"}
	var walk func(path string, node any)
	walk = func(path string, node any) {
		switch node := node.(type) {
		case map[string]any:
			for key, value := range node {
				if !slices.Contains(mayDiffer, key) || value == "None" {
					walk(path+"."+key, value)
				}
			}
		case []any:
			for i, value := range node {
				walk(fmt.Sprintf("%s[%d]", path, i), value)
			}
		default:
			tell(fmt.Sprintf("%s = %v", path, node))
		}
	}
	walk("", o.Object)
}

// describeRecord returns the blobs that the record needs.
func (s *scene) describeRecord(objects map[bundle.Ref]object, tell func(string, ...any)) map[record.Blob]bool {
	stored := store.New(s.direct, s.release)
	rec, err := stored.Load(s.Context())
	if s.check(err); rec == nil {
		return nil
	}
	tell("the latest revision is %s, with %d objects", rec.Latest().State, rec.Latest().Objects)
	needed := map[record.Blob]bool{}
	for _, revision := range rec.Revisions {
		for _, id := range append(revision.Packs, revision.Manifest) {
			needed[id] = true
		}
	}
	for _, entry := range rec.Inventory {
		live := objects[entry.Ref]
		tell("%s in %s, UID %s; its field hash is current: %t", entry.Ref, entry.Version, entry.UID, live != nil && entry.FieldsHash == fields.Hash(live, meta.IsCRD(entry.Ref)))
		for role, content := range map[string]record.Content{"bundle": entry.Content, "original": entry.Original} {
			if needed[content.Pack] = true; content.Digest != "" {
				held, err := stored.Objects(s.Context(), []record.Content{content})
				s.check(err)
				tell("%s, %s: %s", entry.Ref, role, s.content(held[0]))
			}
		}
	}
	return needed
}

func (s *scene) describeBackup(namespace, name string, tell func(string, ...any)) {
	saved, err := backup.Open(s.Context(), s.direct, namespace, name)
	s.check(err)
	s.check(saved.Each(s.Context(), func(o object) error {
		ref := bundle.Object{Unstructured: o}.Ref()
		// The release's own object may be saved before or after the run has written it.
		if _, own := meta.ReleaseOf(o); own || meta.IsCRD(ref) {
			tell("%s", ref)
		} else {
			tell("%s: %s", ref, s.content(o))
		}
		return nil
	}))
}

// content is an object without its metadata and status.
func (s *scene) content(o object) []byte {
	content := maps.Clone(o.Object)
	delete(content, "metadata")
	delete(content, "status")
	data, err := json.Marshal(content)
	s.check(err)
	return data
}
