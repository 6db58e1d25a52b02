package kube_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

func TestSchemasAreParsedAgainOnlyWhenTheyChange(t *testing.T) {
	var field atomic.Value
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"components": {"schemas": {"Lamp": {"type": "object",
			"x-kubernetes-group-version-kind": [{"group": "example.com", "version": "v1", "kind": "Lamp"}],
			"properties": {"apiVersion": {"type": "string"}, "kind": {"type": "string"}, %q: {"type": "string"}}}}}}`, field.Load())
	}))
	defer server.Close()
	c, version := connect(t, &rest.Config{Host: server.URL}), schema.GroupVersion{Group: "example.com", Version: "v1"}
	lamp := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Lamp", "colour": "red"}}

	var last any
	for i, name := range []string{"colour", "colour", "shade"} {
		field.Store(name)
		converter, err := c.Schemas(t.Context(), version)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := converter.ObjectToTyped(lamp); (err == nil) != (name == "colour") {
			t.Errorf("with a schema that has %s: %v", name, err)
		}
		if reused := last == converter; reused != (i == 1) {
			t.Errorf("read %d: reused is %t", i, reused)
		}
		last = converter
	}
}
