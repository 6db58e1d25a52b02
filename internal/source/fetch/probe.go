package fetch

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"dunnage.dev/dunnage/internal/source/limit"
)

// Probe reports whether a location still stands for what was fetched, at less
// cost than fetching it. It holds none of the content. A failure counts as a change.
type Probe func(context.Context) bool

func (r Route) probeWeb(file request, was string) Probe {
	return func(ctx context.Context) bool {
		sum, _, err := r.get(ctx, file, io.Discard)
		return errors.Is(err, statusError(http.StatusNotModified)) || err == nil && sum == was
	}
}

func (r Route) probeGit(endpoint *transport.Endpoint, ref string, was plumbing.Hash) Probe {
	return func(ctx context.Context) bool {
		if plumbing.IsHash(ref) {
			return true
		}
		hash, err := r.receive(ctx, endpoint, ref, nil, limit.Stall)
		return err == nil && hash == was
	}
}

func (r Route) probeOCI(location, version, was string) Probe {
	return func(ctx context.Context) bool {
		ref, pinned, err := Reference(location)
		if err != nil || strings.Contains(ref.Identifier(), ":") {
			return err == nil // A digest cannot move.
		}
		registry, err := r.OpenRegistry(ctx)
		if err != nil {
			return false
		}
		defer registry.Close()
		if pinned { // Registries do not count a HEAD as a pull.
			found, err := remote.Head(ref, registry.Options...)
			return err == nil && found.Digest.String() == was
		}
		found, _, err := registry.find(location, version)
		return err == nil && found.Digest.String() == was
	}
}
