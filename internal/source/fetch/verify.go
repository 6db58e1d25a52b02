package fetch

import (
	"cmp"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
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
	"github.com/google/go-containerregistry/pkg/v1/types"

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
func (r *Registry) verify(ctx context.Context, artifact name.Digest, key crypto.PublicKey, location string) error {
	digest := artifact.DigestStr()
	signed, count, err := r.anySigns(artifact.Tag(strings.Replace(digest, ":", "-", 1)+".sig"), key, digest)
	if signed || err != nil {
		return err
	}
	referrers, err := r.referrers(ctx, artifact)
	if err != nil {
		return err
	}
	slices.SortStableFunc(referrers, func(a, b v1.Descriptor) int { return cmp.Compare(signatureRank(a), signatureRank(b)) })
	for _, m := range referrers[:min(len(referrers), maxSignatures)] {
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

// signatureRank puts the referrers that are likely to be signatures before attestations, scans and bills of materials.
// None is ruled out, since not every registry lists a referrer's type and annotations.
func signatureRank(referrer v1.Descriptor) int {
	predicate, stated := referrer.Annotations["dev.sigstore.bundle.predicateType"]
	isCosigns := strings.HasPrefix(referrer.ArtifactType, sigstoreBundle) || strings.Contains(referrer.ArtifactType, "cosign")
	// A registry may give the type of the manifest's configuration in place of the artifact's.
	isUntyped := referrer.ArtifactType == "" || strings.HasPrefix(referrer.ArtifactType, "application/vnd.oci.") ||
		types.MediaType(referrer.ArtifactType).IsConfig()
	switch {
	case predicate == signPredicate:
		return 0
	case isCosigns && !stated:
		return 1
	case isUntyped:
		return 2
	}
	return 3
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
		// Cosign 2 hashes with SHA-256 on every curve, and cosign 3 and key services with the hash of the curve's size.
		return ecdsa.VerifyASN1(key, sum[:], signature) || ecdsa.VerifyASN1(key, sumForCurve(key.Curve, message), signature)
	case *rsa.PublicKey:
		return rsa.VerifyPKCS1v15(key, crypto.SHA256, sum[:], signature) == nil
	case ed25519.PublicKey:
		prehashed := sha512.Sum512(message) // Cosign 3 signs this, and cosign 2 the message.
		return ed25519.Verify(key, message, signature) ||
			ed25519.VerifyWithOptions(key, prehashed[:], signature, &ed25519.Options{Hash: crypto.SHA512}) == nil
	}
	return false
}

func sumForCurve(curve elliptic.Curve, message []byte) []byte {
	hash := sha256.New()
	switch curve {
	case elliptic.P384():
		hash = sha512.New384()
	case elliptic.P521():
		hash = sha512.New()
	}
	hash.Write(message)
	return hash.Sum(nil)
}
