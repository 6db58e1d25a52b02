// Package publish pushes a source to an OCI registry, in a form that loads as the source does.
package publish

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/plan"
)

// Result says where a source was published.
type Result struct {
	Location string `json:"location"`
	Digest   string `json:"digest"`
}

// artifact is a configuration and one layer.
type artifact struct {
	config, layer v1.Layer
	// version is the tag to use if none is given.
	version string
}

// Push publishes the source at a path, or on stdin for "-". The same content
// gives the same digest. Nothing is pushed if a finding is an error.
func Push(ctx context.Context, route fetch.Route, location, destination string, stdin io.Reader) (*Result, plan.Findings, error) {
	ref, pinned, err := route.Reference(destination)
	if err != nil {
		return nil, nil, fmt.Errorf("push to %s: %w", fetch.Redact(destination), err)
	}
	tag, isTag := ref.(name.Tag)
	if !isTag || strings.Count(destination, "//") > 1 {
		return nil, nil, fmt.Errorf("push to %s: name a tag, with no digest and no path", destination)
	}
	a, findings, err := pack(ctx, route, location, stdin)
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		return nil, append(findings, refused.Finding), nil
	} else if err != nil || findings.Refused() {
		return nil, findings, err
	}
	if !pinned && a.version != "" {
		tag = tag.Tag(strings.ReplaceAll(a.version, "+", "_"))
	}
	digest, err := a.push(ctx, route, tag)
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		return nil, append(findings, refused.Finding), nil
	} else if err != nil {
		return nil, findings, fmt.Errorf("push to %s: %w", destination, fetch.Cause(err))
	}
	return &Result{Location: "oci://" + tag.Name(), Digest: digest}, findings, nil
}

func (a artifact) push(ctx context.Context, route fetch.Route, tag name.Tag) (string, error) {
	registry, err := route.OpenRegistry(ctx)
	if err != nil {
		return "", err
	}
	defer registry.Close()
	var blobs []v1.Descriptor
	for _, blob := range []v1.Layer{a.config, a.layer} {
		described, err := partial.Descriptor(blob)
		if err != nil {
			return "", err
		}
		if err := remote.WriteLayer(tag.Repository, blob, registry.Options...); err != nil {
			return "", err
		}
		blobs = append(blobs, *described)
	}
	manifest, err := json.Marshal(v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: blobs[0], Layers: blobs[1:]})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(manifest)), remote.Put(tag, rawManifest(manifest), registry.Options...)
}

type rawManifest []byte

func (m rawManifest) RawManifest() ([]byte, error)        { return m, nil }
func (m rawManifest) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }

func newArtifact(config any, configType types.MediaType, layer []byte, layerType types.MediaType) (artifact, error) {
	data, err := json.Marshal(config)
	return artifact{config: static.NewLayer(data, configType), layer: static.NewLayer(layer, layerType)}, err
}
