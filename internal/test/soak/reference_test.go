package soak

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

// reference is a lifecycle, and for each stage what an undisturbed run wrote and left.
type reference struct {
	lifecycle
	states []state
	points [][]string
}

// references are made once, by the first test that needs them.
var references struct {
	sync.Mutex
	all []reference
}

func referencesFor(t *testing.T) []reference {
	references.Lock()
	defer references.Unlock()
	if references.all == nil {
		references.all = make([]reference, len(lifecycles()))
		var group sync.WaitGroup
		for i, l := range lifecycles() {
			group.Go(func() { references.all[i] = undisturbed(newScene(t, sandboxtest.Shared(t)), l) })
		}
		group.Wait()
	}
	if slices.ContainsFunc(references.all, func(r reference) bool { return r.name == "" }) {
		t.Fatal("an undisturbed run has failed")
	}
	return references.all
}

func undisturbed(s *scene, l lifecycle) reference {
	r := reference{lifecycle: l}
	for _, st := range l.stages {
		st.prepare(s)
		e := s.attempt(st, noFault)
		if !st.endedWell(e) {
			s.Fatalf("%s, %s, undisturbed: %s", l.name, st.name, e)
		}
		now, backups := s.state(st)
		maps.Copy(s.backups, backups)
		// How many renewals a run makes is a matter of time. The first stands for all.
		points := append(slices.DeleteFunc(e.writes, isRenewal), renewal)
		if slices.Sort(points); st.uncut != nil {
			points = slices.DeleteFunc(points, st.uncut.MatchString)
		}
		r.states, r.points = append(r.states, now), append(r.points, points)
	}
	return r
}

// Equal states would mean nothing if undisturbed runs lost things too.
func TestUndisturbedRunsKeepWhatIsOthers(t *testing.T) {
	want := map[string][]string{
		"operator/upgrade":   {"Widget $-team/theirs: .spec.size = 7", "Widget $/own: .metadata.labels.team = a"},
		"operator/rollback":  {"Widget $-team/theirs: .spec.size = 7", "Widget $/own: .metadata.labels.team is owned by team", ".status[0] = v1alpha1"},
		"operator/migration": {"Widget $-team/theirs: .spec.dimensions.size = 7", "Widget $-team/theirs: .spec.color is owned by team (Apply, $.example.com/v1)", ".status[0] = v1"},
		"operator/delete":    {"ConfigMap default/theirs.$.example.com", "ConfigMap default/own.$.example.com", "backup: Widget $-team/theirs"},
		"orphan/delete":      {"Deployment $-team/widget-theirs", "Deployment $/widget-own", "backup: Widget $-team/theirs"},
		"takeover/adopt":     {"Thing $/theirs: .spec.size = 7", "Thing $/theirs: .apiVersion = $.example.com/v1", `"colour":"red"`},
		"takeover/failure":   {"ConfigMap $/settings: .data.a = new", "ConfigMap $/settings: .data.b = theirs", ".data.b is owned by team"},
	}
	for _, r := range referencesFor(t) {
		for i, st := range r.stages {
			all := strings.Join(r.states[i].facts.Union(r.states[i].saved).UnsortedList(), "\n")
			for _, fact := range want[r.name+"/"+st.name] {
				if !strings.Contains(all, fact) {
					t.Errorf("%s, %s: no %q in:\n%s", r.name, st.name, fact, all)
				}
			}
			delete(want, r.name+"/"+st.name)
		}
		if left := r.states[len(r.states)-1].facts; r.name == "plain" && left.Len() > 0 {
			t.Errorf("a delete left %q", left.UnsortedList())
		}
	}
	if len(want) > 0 {
		t.Errorf("no such stages: %v", want)
	}
}

func TestTheComparisonSeesDamage(t *testing.T) {
	r := referencesFor(t)[1]
	s, adopt := newScene(t, sandboxtest.Shared(t)), r.stages[0]
	adopt.prepare(s)
	s.attempt(adopt, noFault)
	seen, _ := s.state(adopt)
	if lines := r.states[0].differences(seen); len(lines) > 0 {
		t.Fatalf("two undisturbed runs differ: %q", lines)
	}
	ctx, crd, core := t.Context(), "things."+s.Group, s.kube.Core.CoreV1()
	patchCRD := func(patch string, subresource ...string) {
		_, err := s.direct.CRDs.Patch(ctx, crd, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
		s.check(err)
	}
	for _, c := range []struct {
		want   string
		damage func()
	}{
		{"missing: Thing $/theirs: .spec.size is owned by team", func() {
			theirs, err := s.kube.Get(s.thing("v1", "theirs", "")[0])
			s.check(err)
			_, err = s.direct.PatchMetadata(ctx, theirs.GroupVersionKind().GroupVersion().WithResource("things"), theirs,
				kube.MetadataPatch{ManagedFields: &[]metav1.ManagedFieldsEntry{{}}}, kube.Write{})
			s.check(err)
		}},
		{"missing: Thing $/theirs: .spec.size = 7", func() { s.applyAs("team", "things", s.thing("v1", "theirs", "size: 8")...) }},
		{"missing: ConfigMap $/settings: .metadata.uid", func() {
			s.kube.Delete(s.settings("settings", "")[0])
			s.applyAs(meta.Manager, "configmaps", s.settings("settings", "a: new")...)
			s.state(stage{name: "a later stage"})
		}},
		{"missing: CustomResourceDefinition things.$.example.com: .metadata.annotations.claims", func() { patchCRD(`{"metadata":{"annotations":null}}`) }},
		{"extra:   Lease", func() {
			s.kube.Apply(s.yaml("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: $, name: dunnage.lock.$}}")...)
		}},
		{"which the record does not need", func() {
			_, err := blob.NewBucket(s.direct, s.Namespace, meta.StoreRecord, s.release.Name).Put(ctx, []byte("stray"))
			s.check(err)
		}},
		{"missing: backup: Thing $/theirs", func() {
			s.check(core.Secrets(s.Namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: blob.Heads(meta.StoreBackup)}))
		}},
		{"missing: record: ConfigMap $/settings", func() {
			s.check(core.Secrets(s.Namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: blob.Heads(meta.StoreRecord)}))
		}},
	} {
		c.damage()
		now, _ := s.state(adopt)
		if lines := strings.Join(seen.differences(now), "\n"); !strings.Contains(lines, c.want) {
			t.Errorf("want %q among the differences, got:\n%s", c.want, lines)
		}
		seen = now
	}
}
