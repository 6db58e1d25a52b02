// Package helmrecord reads the Secrets or ConfigMaps in which Helm keeps a release, without Helm.
package helmrecord

import (
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/yaml"

	"dunnage.dev/dunnage/bundle"
)

// maxBytes bounds what a Secret of at most 1 MiB may unpack to.
const maxBytes = 256 << 20

// Release is one revision of a Helm release.
type Release struct {
	// Namespace is where the release is installed, which need not be where its record is.
	Namespace string         `json:"namespace"`
	Revision  int            `json:"version"`
	Values    map[string]any `json:"config"`
	Manifest  string         `json:"manifest"`
	Hooks     []Hook         `json:"hooks"`
}

// Hook is one of a revision's hooks, which its manifest does not have.
type Hook struct {
	Manifest string `json:"manifest"`
}

// Selector selects the Secrets of a release. It is false for a name that Helm cannot have.
func Selector(name string) (string, bool) {
	selector, err := labels.ValidatedSelectorFromSet(labels.Set{"owner": "helm", "name": name})
	if err != nil {
		return "", false
	}
	return selector.String(), true
}

// IsRevisionOf reports whether an object with these labels is one that Selector selects.
func IsRevisionOf(name string, labels map[string]string) bool {
	return labels["owner"] == "helm" && labels["name"] == name
}

// Decode undoes a Secret's base64, then Helm's own, and its gzip.
func Decode(object *unstructured.Unstructured) (release Release, err error) {
	err = decodeInto(object, &release)
	return release, err
}

func decodeInto(object *unstructured.Unstructured, release any) error {
	encoded, _, _ := unstructured.NestedString(object.Object, "data", "release")
	zipped := base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded))
	if object.GetKind() != "ConfigMap" {
		zipped = base64.NewDecoder(base64.StdEncoding, zipped)
	}
	r, err := gzip.NewReader(zipped)
	if err == nil {
		err = json.NewDecoder(io.LimitReader(r, maxBytes)).Decode(release)
	}
	if err != nil {
		return fmt.Errorf("read Helm's record in %s %s/%s: %w", object.GetKind(), object.GetNamespace(), object.GetName(), err)
	}
	return nil
}

// Recognize decodes an object if it is a revision of any Helm release.
func Recognize(object *unstructured.Unstructured) (_ Release, isRevision bool) {
	if object.GetAPIVersion() != "v1" || object.GetLabels()["owner"] != "helm" {
		return Release{}, false
	}
	release, err := Decode(object)
	return release, err == nil
}

// HookObjects is Objects for the revision's hooks.
func (r Release) HookObjects() (refs []bundle.Ref) {
	for _, hook := range r.Hooks {
		refs = append(refs, Release{Manifest: hook.Manifest}.Objects()...)
	}
	return refs
}

// Objects returns the objects in the revision's manifest. It does not fill in a default namespace.
func (r Release) Objects() (refs []bundle.Ref) {
	decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(r.Manifest), 4096)
	for {
		object := &unstructured.Unstructured{}
		if decoder.Decode(&object.Object) != nil { // Helm has parsed this manifest, so any error is its end.
			return refs
		}
		refs = appendRefs(refs, object)
	}
}

func appendRefs(refs []bundle.Ref, object *unstructured.Unstructured) []bundle.Ref {
	if object.GetName() != "" {
		return append(refs, bundle.Object{Unstructured: object}.Ref())
	}
	items, _ := object.Object["items"].([]any)
	for _, item := range items {
		content, _ := item.(map[string]any)
		refs = appendRefs(refs, &unstructured.Unstructured{Object: content})
	}
	return refs
}
