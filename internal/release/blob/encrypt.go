package blob

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"dunnage.dev/dunnage/internal/release/record"
)

// encryptedPrefix begins the line that names the key of the bytes after it.
const encryptedPrefix = "dunnage-encrypted "

// Encrypt encrypts data with each of the keys in turn, so that reading it takes all of them. The same data and keys always give
// the same bytes: a blob that is stored again must get the name that it had.
func (b Bucket) Encrypt(ctx context.Context, data []byte, keys ...record.Key) ([]byte, error) {
	for _, key := range keys {
		value, err := b.encryptionKey(ctx, key)
		if err != nil {
			return nil, err
		}
		gcm, err := cipherOf(value)
		if err != nil {
			return nil, err
		}
		nonce := mac(mac(value, []byte("nonce")), data)[:gcm.NonceSize()]
		data = gcm.Seal(slices.Concat([]byte(encryptedPrefix+key+"\n"), nonce), nonce, data, []byte(key))
	}
	return data, nil
}

// Decrypt reverses Encrypt. The error is ErrWithheld or ErrKeyLost if a key cannot be read.
// If any keys are given, data that needs another one counts as corrupt.
func (b Bucket) Decrypt(ctx context.Context, data []byte, only ...record.Key) ([]byte, error) {
	for bytes.HasPrefix(data, []byte(encryptedPrefix)) {
		name, encrypted, _ := bytes.Cut(data[len(encryptedPrefix):], []byte("\n"))
		key := record.Key(name)
		unexpected := len(only) > 0 && !slices.Contains(only, key)
		if unexpected || !validKey(key) {
			return nil, corrupt("Secret %s/%s refers to %.70q, which is not one of its keys", b.Namespace, b.HeadName(), key)
		}
		err := b.withKey(ctx, key, func(copies *keyCopies) (err error) {
			data, err = b.decryptWith(key, copies, encrypted)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return data, nil
}

func (b Bucket) decryptWith(key record.Key, copies *keyCopies, encrypted []byte) ([]byte, error) {
	for _, value := range copies.values {
		gcm, err := cipherOf(value)
		if err != nil {
			return nil, err
		}
		if len(encrypted) < gcm.NonceSize() {
			break
		}
		data, err := gcm.Open(nil, encrypted[:gcm.NonceSize()], encrypted[gcm.NonceSize():], []byte(key))
		if err == nil {
			return data, nil
		}
	}
	if slices.Contains(copies.forbiddenIn, string(key)) {
		return nil, fmt.Errorf("%w: you may not get Secret %s/%s", ErrWithheld, key, b.keyName(key))
	}
	return nil, fmt.Errorf("%w: Secret %s/%s has been deleted or replaced", ErrKeyLost, key, b.keyName(key))
}

func validKey(key record.Key) bool { return len(validation.IsDNS1123Label(string(key))) == 0 }

// cipherOf returns AES-256-GCM. A value of any length will do, so a Secret that someone has replaced merely fails to decrypt.
func cipherOf(value []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(mac(value, []byte("cipher")))
	if err != nil {
		return nil, err
	}
	return cipher.NewGCM(block)
}

func mac(key, data []byte) []byte {
	hash := hmac.New(sha256.New, key)
	hash.Write(data)
	return hash.Sum(nil)
}
