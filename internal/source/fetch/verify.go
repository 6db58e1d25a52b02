package fetch

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"dunnage.dev/dunnage/internal/fileio"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/limit"
)

const (
	signatureKey   = "dev.cosignproject.cosign/signature"
	sigstoreBundle = "application/vnd.dev.sigstore.bundle"
	signPredicate  = "https://sigstore.dev/cosign/sign/v1"

	maxSignatures  = 100
	signatureBytes = 1 << 20
)

// ParseKey reads a public key in PEM, as "cosign generate-key-pair" writes it.
func ParseKey(data []byte) (crypto.PublicKey, error) {
	block, _ := pem.Decode(fileio.Text(data))
	if block == nil || block.Type != "PUBLIC KEY" {
		return nil, errors.New("the key to verify with is not a PUBLIC KEY in PEM, such as cosign.pub")
	}
	return x509.ParsePKIXPublicKey(block.Bytes)
}

// verify refuses an artifact unless the key has signed its digest, in either of
// cosign's forms: under a tag made from the digest, or as a referrer.
func (r *Registry) verify(artifact name.Digest, key crypto.PublicKey, location string) error {
	digest := artifact.DigestStr()
	signed, count, err := r.anySigns(artifact.Tag(strings.Replace(digest, ":", "-", 1)+".sig"), key, digest)
	if signed || err != nil {
		return err
	}
	index, err := remote.Referrers(artifact, r.Options...)
	if err != nil {
		return err
	}
	referrers, err := index.IndexManifest()
	if err != nil {
		return err
	}
	for _, m := range referrers.Manifests[:min(len(referrers.Manifests), maxSignatures)] {
		if !m.MediaType.IsImage() {
			continue
		}
		signed, n, err := r.anySigns(artifact.Digest(m.Digest.String()), key, digest)
		if signed || err != nil {
			return err
		}
		count += n
	}
	if count == 0 {
		return refusal.New(code.Unverified, location, digest+" has no signature", "Sign it with 'cosign sign --key', or check the location.")
	}
	return refusal.New(code.Unverified, location, "the key has not signed "+digest+", though something has",
		"Check that the key is the publisher's. If it is, do not install this.")
}

// anySigns reports whether a signature in a manifest is good, and how many it tried.
func (r *Registry) anySigns(signatures name.Reference, key crypto.PublicKey, digest string) (signed bool, count int, err error) {
	image, err := remote.Image(signatures, r.Options...)
	if notFound(err) {
		return false, 0, nil
	} else if err != nil {
		return false, 0, err
	}
	m, err := image.Manifest()
	if err != nil {
		return false, 0, err
	}
	for _, layer := range m.Layers[:min(len(m.Layers), maxSignatures)] {
		signature, simple := layer.Annotations[signatureKey]
		isSignature := simple || strings.HasPrefix(string(layer.MediaType), sigstoreBundle)
		if !isSignature || layer.Size > signatureBytes {
			continue
		}
		count++
		body, err := openLayer(image, layer, v1.Layer.Compressed)
		if err != nil {
			return false, count, err
		}
		payload, err := limit.ReadAll(body, signatures.String(), signatureBytes)
		if err := errors.Join(err, body.Close()); err != nil {
			return false, count, err
		}
		if simple {
			signed = simpleSigns(payload, signature, key, digest)
		} else {
			signed = bundleSigns(payload, key, digest)
		}
		if signed {
			return true, count, nil
		}
	}
	return false, count, nil
}

func simpleSigns(payload []byte, signature string, key crypto.PublicKey, digest string) bool {
	var statement struct {
		Critical struct {
			Image struct {
				Digest string `json:"docker-manifest-digest"`
			}
		}
	}
	raw, err := base64.StdEncoding.DecodeString(signature)
	return err == nil && signs(key, payload, raw) && json.Unmarshal(payload, &statement) == nil && statement.Critical.Image.Digest == digest
}

func bundleSigns(data []byte, key crypto.PublicKey, digest string) bool {
	type signature struct{ Sig []byte }
	type subject struct{ Digest map[string]string }
	var b struct {
		DSSEEnvelope struct {
			Payload     []byte
			PayloadType string
			Signatures  []signature
		}
	}
	var statement struct {
		PredicateType string
		Subject       []subject
	}
	envelope := &b.DSSEEnvelope
	// An attestation by the same key, such as a failed scan, approves nothing.
	if json.Unmarshal(data, &b) != nil || json.Unmarshal(envelope.Payload, &statement) != nil || statement.PredicateType != signPredicate {
		return false
	}
	message := fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(envelope.PayloadType), envelope.PayloadType, len(envelope.Payload), envelope.Payload)
	return slices.ContainsFunc(envelope.Signatures, func(s signature) bool { return signs(key, message, s.Sig) }) &&
		slices.ContainsFunc(statement.Subject, func(s subject) bool { return "sha256:"+s.Digest["sha256"] == digest })
}

func signs(key crypto.PublicKey, message, signature []byte) bool {
	sum := sha256.Sum256(message)
	switch key := key.(type) {
	case *ecdsa.PublicKey:
		return ecdsa.VerifyASN1(key, sum[:], signature)
	case *rsa.PublicKey:
		return rsa.VerifyPKCS1v15(key, crypto.SHA256, sum[:], signature) == nil
	case ed25519.PublicKey:
		prehashed := sha512.Sum512(message) // Cosign 3 signs this, and cosign 2 the message.
		return ed25519.Verify(key, message, signature) ||
			ed25519.VerifyWithOptions(key, prehashed[:], signature, &ed25519.Options{Hash: crypto.SHA512}) == nil
	}
	return false
}
