package store

import (
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/record"
)

// The digest of a Secret would confirm a guess at its password. So the digest of encrypted content is stored encrypted too,
// with the same keys. For a user who lacks one of those keys it stays encrypted, and matches no object.

const encryptedDigest = "encrypted:"

// eachSecretDigest calls fn with each digest of a record that is of encrypted content.
func eachSecretDigest(rec *record.Record, fn func(digest *string, keys []record.Key) error) (err error) {
	visit := func(digest *string, blobs ...record.Blob) {
		keys := record.KeysOf(blobs...)
		if err == nil && len(keys) > 0 && *digest != "" {
			err = fn(digest, keys)
		}
	}
	for i := range rec.Revisions {
		revision := &rec.Revisions[i]
		visit(&revision.Digest, append([]record.Blob{revision.Manifest}, revision.Packs...)...)
	}
	for _, content := range contentsOf(rec) {
		visit(&content.Digest, content.Pack)
	}
	return err
}

// contentsOf returns every place at which a record's inventory refers to a stored object.
func contentsOf(rec *record.Record) []*record.Content {
	var contents []*record.Content
	for i := range rec.Inventory {
		entry := &rec.Inventory[i]
		contents = append(contents, &entry.Content, &entry.Original, &entry.BeforeFailedRun)
	}
	return contents
}

// encryptDigests returns the record as it is stored.
func (s *Store) encryptDigests(ctx context.Context, rec *record.Record) (*record.Record, error) {
	stored := *rec
	stored.Revisions, stored.Inventory = slices.Clone(rec.Revisions), slices.Clone(rec.Inventory)
	return &stored, eachSecretDigest(&stored, func(digest *string, keys []record.Key) error {
		if strings.HasPrefix(*digest, encryptedDigest) {
			return nil
		}
		encrypted, err := s.bucket.Encrypt(ctx, []byte(*digest), keys...)
		*digest = encryptedDigest + base64.StdEncoding.EncodeToString(encrypted)
		return err
	})
}

// decryptDigests reverses encryptDigests in place, as far as the keys can be read.
func (s *Store) decryptDigests(ctx context.Context, rec *record.Record) error {
	if err := s.bucket.ReadKeys(ctx, keysOf(rec)); err != nil {
		return err
	}
	return eachSecretDigest(rec, func(digest *string, keys []record.Key) error {
		text, isEncrypted := strings.CutPrefix(*digest, encryptedDigest)
		if !isEncrypted {
			return nil
		}
		encrypted, _ := base64.StdEncoding.DecodeString(text) // Damaged base64 gives a digest that matches no object.
		// Whoever may write the head could put other encrypted bytes here, for an administrator's Save to encrypt anew with
		// a key of their own. So only the digest's own keys are used, and a blob, which is never text, is not taken for a digest.
		plain, err := s.bucket.Decrypt(ctx, encrypted, keys...)
		if blob.Damaged(err) || errors.Is(err, blob.ErrWithheld) {
			return nil
		}
		if utf8.Valid(plain) {
			*digest = string(plain)
		}
		return err
	})
}
