package helm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/fetch"
)

const schemaURL = "file:///values.schema.json"

// schemas checks values as Helm does. Helm itself would follow a $ref to any file or address.
type schemas struct {
	ctx     context.Context
	fetcher *fetch.Fetcher
	// onDisk is set for a chart of the user's own, which may refer to their files.
	onDisk bool
	// readErr is the first failure to fetch, which is no fault of the values.
	readErr error
}

// Load returns the schema that a $ref names.
func (s *schemas) Load(location string) (any, error) {
	switch scheme, _, _ := strings.Cut(location, ":"); {
	case scheme == "urn":
		return true, nil // As in Helm, it takes any value.
	case scheme == "file" && s.onDisk:
		return jsonschema.FileLoader{}.Load(location)
	case scheme != "https" && scheme != "http":
		s.readErr = cmp.Or[error](s.readErr, refusal.Escape("values.schema.json", fetch.Redact(location)))
		return nil, s.readErr
	}
	data, err := s.fetcher.ReadUnsigned(s.ctx, location, fetch.Access{})
	if err != nil {
		s.readErr = cmp.Or(s.readErr, err)
		return nil, err
	}
	return jsonschema.UnmarshalJSON(bytes.NewReader(data))
}

// faults returns what is wrong with the values of a chart and of its subcharts, under the name of each.
func (s *schemas) faults(c *chart.Chart, values map[string]any) (text string) {
	if err := s.validate(c.Schema, values); err != nil {
		text = c.Name() + ":\n" + strings.TrimPrefix(err.Error(), "jsonschema validation failed with '"+schemaURL+"#'\n") + "\n"
	}
	for _, sub := range c.Dependencies() {
		if inner, ok := values[sub.Name()].(map[string]any); ok {
			text += s.faults(sub, inner)
		}
	}
	return text
}

func (s *schemas) validate(text []byte, values map[string]any) (err error) {
	if text == nil {
		return nil
	}
	defer func() {
		if cause := recover(); cause != nil { // Helm expects the same of the library.
			err = fmt.Errorf("the schema is not valid: %v", cause)
		}
	}()
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return err
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(s)
	added := compiler.AddResource(schemaURL, document)
	schema, err := compiler.Compile(schemaURL)
	if err := errors.Join(added, err); err != nil {
		return err
	}
	return schema.Validate(values)
}
