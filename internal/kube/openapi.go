package kube

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/spec3"
)

// parsedSchemas keeps the last OpenAPI document of each version of a group. Parsing one takes far longer than
// reading it, and each release of a stack asks for the same few.
type parsedSchemas struct {
	mu        sync.Mutex
	documents map[schema.GroupVersion]parsedDocument
}

type parsedDocument struct {
	digest [sha256.Size]byte
	parse  func() (managedfields.TypeConverter, error)
}

// Schemas reads the OpenAPI document of one version of a group, in the form
// that the server checks a server-side apply with.
func (c *Cluster) Schemas(ctx context.Context, gv schema.GroupVersion) (managedfields.TypeConverter, error) {
	root := "apis"
	if gv.Group == "" {
		root = "api"
	}
	data, err := Fetch(ctx, func() ([]byte, error) {
		return c.discovery.RESTClient().Get().AbsPath("openapi", "v3", root, gv.String()).SetHeader("Accept", "application/json").Do(ctx).Raw()
	})
	if err != nil {
		return nil, fmt.Errorf("read the OpenAPI document of %s: %w", gv, err)
	}
	converter, err := c.schemas.of(gv, data).parse()
	if err != nil {
		return nil, fmt.Errorf("parse the OpenAPI document of %s: %w", gv, err)
	}
	return converter, nil
}

func (s *parsedSchemas) of(gv schema.GroupVersion, data []byte) parsedDocument {
	digest := sha256.Sum256(data)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.documents[gv].digest != digest {
		s.documents[gv] = parsedDocument{digest, sync.OnceValues(func() (managedfields.TypeConverter, error) { return parseSchemas(data) })}
	}
	return s.documents[gv]
}

func parseSchemas(data []byte) (managedfields.TypeConverter, error) {
	var document struct {
		Components spec3.Components `json:"components"`
	}
	if err := json.Unmarshal(data, &document); err != nil {
		return nil, err
	}
	return managedfields.NewTypeConverter(document.Components.Schemas, false)
}
