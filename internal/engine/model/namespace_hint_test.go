package model

import (
	"errors"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

func TestNoHintDeletesANamespaceThatHasBackups(t *testing.T) {
	secret := func(labels map[string]string) catalog.Listing {
		kind := catalog.Kind{GroupKind: schema.GroupKind{Kind: "Secret"}}
		object := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "a", UID: "1", Labels: labels}}
		return catalog.Listing{Objects: []catalog.Object{{Kind: kind, Object: object}}}
	}
	check := NamespaceCheck{Namespace: &Item{DesiredItem: DesiredItem{Ref: meta.NamespaceRef("shop")}}}
	for name, c := range map[string]struct {
		contents catalog.Listing
		deletes  bool
	}{
		"a user's Secret":         {secret(nil), true},
		"a backup":                {secret(map[string]string{meta.StoreLabel: string(meta.StoreBackup)}), false},
		"Secrets that are unseen": {catalog.Listing{Unlisted: []catalog.Unlisted{{GroupKind: schema.GroupKind{Kind: "Secret"}, Err: errors.New("forbidden")}}}, false},
	} {
		leftovers := check.Leftovers(c.contents, nil)
		if hint := leftovers.HasStayed().Hint; strings.Contains(hint, "kubectl delete") != c.deletes {
			t.Errorf("%s: the run's hint is %q", name, hint)
		}
		if hint := leftovers.WillStay().Hint; strings.Contains(hint, "kubectl delete") {
			t.Errorf("%s: the plan's hint is %q", name, hint)
		}
	}
}

func TestABackupThatKeepsANamespaceIsNamedOnce(t *testing.T) {
	part := func(name, backup, part string) catalog.Object {
		labels := map[string]string{meta.StoreLabel: string(meta.StoreBackup), meta.StoreOwnerLabel: backup, meta.StorePartLabel: part}
		object := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, Labels: labels}}
		return catalog.Object{Kind: catalog.Kind{GroupKind: schema.GroupKind{Kind: "Secret"}}, Object: object}
	}
	check := NamespaceCheck{Namespace: &Item{DesiredItem: DesiredItem{Ref: meta.NamespaceRef("shop")}}}
	contents := catalog.Listing{Objects: []catalog.Object{
		part("chunk-1", "whole", meta.PartChunk), part("chunk-2", "whole", meta.PartChunk), part("head", "whole", meta.PartHead),
		part("stray", "unfinished", meta.PartChunk),
	}}
	f := check.Leftovers(contents, nil).WillStay()
	if len(f.Affected) != 2 || f.Affected[0].Name != "head" || f.Affected[1].Name != "stray" || !strings.Contains(f.Summary, "2 objects") {
		t.Errorf("%s: %v", f.Summary, f.Affected)
	}
}
