package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

// settled returns the world's objects once the garbage collector has nothing left to do.
func (w *world) settled() (all []object) {
	sandboxtest.Eventually(w.T, func() error {
		all = w.live()
		exists := map[types.UID]bool{}
		for _, o := range all {
			exists[o.GetUID()] = true
		}
		for _, o := range all {
			if o.GetDeletionTimestamp() != nil {
				return fmt.Errorf("%s is being deleted", describe(o))
			}
			for _, owner := range o.GetOwnerReferences() {
				if !exists[owner.UID] && owner.Kind != "Namespace" {
					return fmt.Errorf("%s names the owner %s %s, which is gone", describe(o), owner.Kind, owner.Name)
				}
			}
		}
		return nil
	})
	return all
}

// losses has a line for each value that is neither in the cluster nor in a backup, and each claim that has gone without its flag.
func (w *world) losses(allowed []string) (lost []string) {
	var text strings.Builder
	include := func(o object) error {
		data, err := o.MarshalJSON()
		text.Write(data)
		return err
	}
	claims := map[types.UID]string{}
	for _, o := range w.settled() {
		w.must(include(o))
		if w.kindOf(o) == w.claim {
			claims[o.GetUID()] = describe(o)
		}
	}
	for _, namespace := range []string{w.home, backup.FallbackNamespace} {
		infos, err := backup.List(w.Context(), w.c, namespace)
		w.must(err)
		for _, info := range infos {
			if info.Release.Namespace == w.home {
				saved, err := backup.Open(w.Context(), w.c, namespace, info.Name)
				w.must(err)
				w.must(saved.Each(w.Context(), include))
			}
		}
	}
	for _, value := range slices.Sorted(maps.Keys(w.acknowledged)) {
		if !strings.Contains(text.String(), value) {
			lost = append(lost, fmt.Sprintf("the value %s of %s is lost", value, w.acknowledged[value]))
		}
	}
	for uid, name := range w.claims {
		if claims[uid] == "" && !slices.Contains(allowed, name) {
			lost = append(lost, fmt.Sprintf("the claim %s has gone without its flag", name))
		}
	}
	w.claims = claims
	return lost
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}
