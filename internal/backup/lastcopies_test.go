package backup

import (
	"errors"
	"fmt"
	"hash/maphash"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/crd/fence"
	"dunnage.dev/dunnage/internal/crd/schema/crdtest"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
)

func TestOneCopyMakesAnotherNeedlessIfItHasAllItsContent(t *testing.T) {
	for _, test := range []struct {
		saved, other string
		needless     bool
	}{
		{"spec: {a: 1}", "spec: {a: 1, b: 2}", true},
		{"spec: {a: 1}", "spec: {a: 2}", false},
		{"spec: {a: 1}", "spec: {a: '1'}", false},
		{"spec: {a: {}}", "spec: {}", false},
		{"spec: {l: [{a: 1, b: 2}]}", "spec: {l: [{a: 1}]}", false},
		{"status: {phase: Up}", "status: {phase: Down}", true},
		{"status: {phase: Up}", "status: {}", false},
		{"metadata: {annotations: {key: k}}", "", false},
		{"metadata: {uid: u, labels: {dunnage.dev/release: shop}}", "", true},
	} {
		seed := maphash.MakeSeed()
		saved, other := contentOf(seed, crdtest.Widget("v1", test.saved)), contentOf(seed, crdtest.Widget("v2", test.other))
		if other.IsSuperset(saved) != test.needless {
			t.Errorf("%+v", test)
		}
	}
}

// inSeries backs up as a run of one release does, with room for that run alone.
func (s scene) inSeries(request Request) plan.BackupInfo {
	s.t.Helper()
	request.Release, request.Keep = plan.Release{Namespace: s.Namespace, Name: "shop"}, 1
	return s.create(request)
}

func TestABackupGoesOnlyIfItHasNoLastCopy(t *testing.T) {
	edit := func(s scene) { s.patch("a", `{"spec":{"size":2}}`) }
	remove := func(s scene) { s.Delete(s.thing("a")) }
	dropField := func(s scene) {
		s.Define(version{Name: "v1", Spec: size})
		sandboxtest.Eventually(s.t, func() error {
			if _, has, _ := unstructured.NestedString(s.get(s.thing("a")).Object, "spec", "colour"); has {
				return errors.New("it still has the field")
			}
			return nil
		})
	}
	for name, test := range map[string]struct {
		precaution bool
		then       func(scene)
		stays      bool
	}{
		"unchanged":                   {false, func(scene) {}, false},
		"deleted":                     {false, remove, true},
		"overwritten":                 {false, edit, true},
		"a field is lost":             {false, dropField, true},
		"the CRD is deleted":          {false, func(s scene) { s.DeleteCRD(s.CRDName) }, true},
		"a precaution, then edited":   {true, edit, false},
		"a precaution, then deleted":  {true, remove, true},
		"a precaution, then replaced": {true, func(s scene) { remove(s); s.Apply(s.Thing("v1", "a", "size: 5")) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, "a", "b")
			first := s.inSeries(Request{Kinds: s.things(), Precaution: test.precaution})
			test.then(s)
			s.inSeries(Request{})
			if slices.Contains(s.listed(), first.Name) != test.stays {
				t.Fatalf("the backups are %v, and the first is %s", s.listed(), first.Name)
			}
			infos, err := List(t.Context(), s.Cluster, s.Namespace)
			s.Check(err)
			s.Check(CountLastCopies(t.Context(), s.Cluster, infos))
			if (infos[0].LastCopies > 0) != test.stays || (infos[0].Bytes > 0) != test.stays {
				t.Errorf("the list has %+v", infos[0])
			}
		})
	}
}

func TestOfEqualCopiesOnlyTheLastStaysAndOnlyUntilItIsRestored(t *testing.T) {
	s := newScene(t, "a")
	gone := s.get(s.thing("a"))
	s.Delete(gone)
	var last plan.BackupInfo
	for range 3 {
		last = s.inSeries(Request{Kinds: []Kind{{CRD: s.CRDName, Copies: []*unstructured.Unstructured{gone}}}})
	}
	newest := s.inSeries(Request{})
	s.want(gone, s.listed(), []string{last.Name, newest.Name})
	s.Apply(s.Thing("v1", "a", "size: 1, colour: blue"))
	newest = s.inSeries(Request{})
	s.want(gone, s.listed(), []string{newest.Name})
}

func TestAPrecautionIsNoCopyToRelyOn(t *testing.T) {
	s := newScene(t, "a")
	first := s.create(Request{Release: plan.Release{Namespace: s.Namespace, Name: "shop"}, Kinds: s.things()})
	s.create(Request{Kinds: s.things(), Precaution: true})
	s.patch("a", `{"spec":{"size":2}}`)
	if dropped := s.inSeries(Request{}).Dropped; slices.Contains(dropped, first.Name) {
		t.Errorf("it dropped %v", dropped)
	}
}

func TestANewBackupCostsNoMoreWhereManyOldOnesStay(t *testing.T) {
	s := newScene(t)
	var requests atomic.Int32
	counting := s.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		requests.Add(1)
		return next.RoundTrip(r)
	})
	var costs []int32
	for i := range 25 {
		thing := s.Thing("v1", fmt.Sprint("thing-", i), "size: 1")
		s.Apply(thing)
		kinds := []Kind{{CRD: s.CRDName, Objects: []bundle.Ref{bundle.Object{Unstructured: thing}.Ref()}}}
		_, err := Create(t.Context(), counting, Target{Namespace: s.Namespace}, Request{Kinds: kinds, Keep: 1})
		s.Check(err)
		s.Delete(thing)
		costs = append(costs, requests.Swap(0))
	}
	if len(s.listed()) != 25 || costs[24] > costs[5] {
		t.Errorf("%d backups are left, and the requests for each were %v", len(s.listed()), costs)
	}
}

func TestABackupHasNoWriteFence(t *testing.T) {
	s := newScene(t, "a")
	fenced, _ := fence.Fence{SetBy: "a test", Removal: true}.Raise(s.CRD(s.CRDName))
	_, err := s.Cluster.CRDs.Update(t.Context(), fenced, metav1.UpdateOptions{})
	s.Check(err)
	s.Check(s.backUp().Each(t.Context(), func(object *unstructured.Unstructured) error {
		if meta.IsCRD(bundle.Object{Unstructured: object}.Ref()) && fence.SignOf(object) != "" {
			t.Error("the saved CRD has the fence")
		}
		return nil
	}))
}
