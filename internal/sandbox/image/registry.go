package image

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"dunnage.dev/dunnage/internal/sandbox/pull"
	"dunnage.dev/dunnage/internal/source/fetch"
)

// findInRegistry tries each pull secret that is for the repository, as a kubelet does, and then the user's logins.
func (s *Store) findInRegistry(ctx context.Context, image string, secrets []pull.Secret) (*packed, error) {
	route := fetch.Route{PlainHTTP: s.options.PlainHTTP}
	reference, _, err := route.Reference(fetch.ImageLocation(image))
	if err != nil {
		return nil, fmt.Errorf("%q is not the name of an image", image)
	}
	var logins []authn.Keychain
	for _, secret := range secrets {
		if login, ok := fetch.PullSecret(secret, reference.Context()); ok {
			logins = append(logins, login)
		}
	}
	var firstErr error
	for _, login := range append(logins, fetch.UserLogins()) {
		connection, err := route.OpenImageRegistry(ctx, login, s.options.Limits.Bytes)
		if err != nil {
			return nil, err
		}
		found, err := registry{reference.Context(), connection.Options}.find(reference)
		if err == nil {
			found.close = connection.Close
			return found, nil
		}
		connection.Close()
		firstErr = cmp.Or(firstErr, err)
	}
	return nil, firstErr
}

// registry is a repository in a registry. The library checks all that it returns against the digest that was asked for.
type registry struct {
	name    name.Repository
	options []remote.Option
}

func (r registry) find(reference name.Reference) (*packed, error) {
	found, err := remote.Get(reference, r.options...)
	if err != nil {
		return nil, err
	}
	return resolve(r, found.Manifest)
}

func (r registry) manifest(digest v1.Hash) (io.ReadCloser, error) {
	found, err := remote.Get(r.name.Digest(digest.String()), r.options...)
	if err != nil {
		return nil, err
	}
	return io.NopCloser(bytes.NewReader(found.Manifest)), nil
}

func (r registry) blob(digest v1.Hash) (io.ReadCloser, error) {
	blob, err := remote.Layer(r.name.Digest(digest.String()), r.options...)
	if err != nil {
		return nil, err
	}
	return blob.Compressed()
}
