package fetch

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"dunnage.dev/dunnage/internal/source/limit"
)

// Probe says how to ask whether a location still has the content that was fetched, at less cost than fetching it.
// It has none of the content, and it passes between processes as JSON. One of Web, Git and OCI is set.
type Probe struct {
	// Source is the Route.Source with which the location was fetched.
	Source int
	// Was is the digest or commit that was fetched.
	Was string
	Web *webProbe
	Git *gitProbe
	OCI *ociProbe
}

type webProbe struct {
	Location, Username, Password, ETag string
	MaxBytes                           int64
	Archive                            bool
}

type gitProbe struct {
	Endpoint *transport.Endpoint
	Ref      string
}

type ociProbe struct{ Location, Version string }

// Unchanged carries out a probe. A failure counts as a change.
func (r Route) Unchanged(ctx context.Context, p Probe) bool {
	switch {
	case p.Web != nil:
		access := Access{Username: p.Web.Username, Password: p.Web.Password}
		file := request{location: p.Web.Location, access: access, maxBytes: p.Web.MaxBytes, etag: p.Web.ETag, archive: p.Web.Archive}
		sum, _, err := r.get(ctx, file, io.Discard)
		if err != nil {
			return errors.Is(err, statusError(http.StatusNotModified))
		}
		return sum == p.Was
	case p.Git != nil:
		hash, err := r.receive(ctx, p.Git.Endpoint, p.Git.Ref, nil, limit.Stall)
		return err == nil && hash.String() == p.Was
	case p.OCI != nil:
		digest, err := r.digestOf(ctx, p.OCI.Location, p.OCI.Version)
		return err == nil && digest == p.Was
	}
	return false
}

func (r Route) digestOf(ctx context.Context, location, version string) (string, error) {
	ref, pinned, err := r.Reference(location)
	if err != nil {
		return "", err
	}
	registry, err := r.OpenRegistry(ctx)
	if err != nil {
		return "", err
	}
	defer registry.Close()
	if pinned { // Registries do not count a HEAD as a pull.
		found, err := remote.Head(ref, registry.Options...)
		if err != nil {
			return "", err
		}
		return found.Digest.String(), nil
	}
	found, _, err := registry.find(location, version)
	if err != nil {
		return "", err
	}
	return found.Digest.String(), nil
}
