package store_test

import (
	"encoding/base64"
	"os"
	"reflect"
	"testing"

	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

// Every later version has to read testdata/format2.yaml as it is. It has the record of format1.yaml, encrypted, and its key.
func TestFormat2IsRead(t *testing.T) {
	s := newScene(t)
	s.release = plan.Release{Namespace: "golden2", Name: "shop"}
	s.Apply(sandboxtest.Ref("v1", "Namespace", "", s.release.Namespace))
	data, err := os.ReadFile("testdata/format2.yaml")
	s.Check(err)
	s.Apply(fixture.Objects(string(data))...)

	st, got := s.open()
	want, wantManifest, objects := format1(s.release.Name, got.Latest().Packs[0], got.Latest().Manifest)
	if !reflect.DeepEqual(got, want) || got.Latest().Manifest.Key() != "shop" {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
	manifest, err := st.Manifest(t.Context(), got.Latest().Manifest)
	if s.Check(err); !reflect.DeepEqual(manifest, wantManifest) {
		t.Errorf("got %+v\nwant %+v", manifest, wantManifest)
	}
	s.wantObjects(objects...)
}

func TestASaveDoesNotMoveEncryptedBytesToAnotherKey(t *testing.T) {
	s := newScene(t)
	bucket := blob.NewBucket(s.Cluster, s.Namespace, meta.StoreRecord, s.release.Name)
	pack, err := blob.Compress([]byte("a Secret"))
	s.Check(err)
	for name, c := range map[string]struct {
		plain []byte
		pack  record.Blob
	}{"a digest": {[]byte("0123"), "0-1-mine"}, "a pack": {pack, "0-1-vault"}} {
		encrypted, err := bucket.Encrypt(t.Context(), c.plain, "vault")
		s.Check(err)
		s.Check(bucket.StoreKeys(t.Context(), []record.Key{"vault"}))
		planted := "encrypted:" + base64.StdEncoding.EncodeToString(encrypted)
		st, rec := s.save(configMap("a", "1"))
		rec.Inventory[0].Content = record.Content{Digest: planted, Pack: c.pack}
		s.Check(st.Save(t.Context(), rec))
		if _, got := s.open(); got.Inventory[0].Content.Digest != planted {
			t.Errorf("%s was decrypted to %q", name, got.Inventory[0].Content.Digest)
		}
	}
}
