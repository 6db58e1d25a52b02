package helmrecord

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Chart is what a revision records of its chart.
type Chart struct {
	// Name has the version too, as in "shop-1.2.0".
	Name     string
	Revision int
	// Started is when Helm began the revision, by its own clock.
	Started time.Time
	// CRDs are those of the chart's own crds/ folder. Of its Subcharts, Helm records only the names.
	CRDs      []bundle.Object
	Subcharts []string
}

// recordedChart has the fields of a revision from which a Chart is made.
type recordedChart struct {
	Revision int `json:"version"`
	Info     struct {
		// LastDeployed is text, because Helm 3 writes "" for no time.
		LastDeployed string `json:"last_deployed"`
	} `json:"info"`
	Chart struct {
		Metadata struct {
			Name         string `json:"name"`
			Version      string `json:"version"`
			Dependencies []struct {
				Name string `json:"name"`
			} `json:"dependencies"`
		} `json:"metadata"`
		Files []struct {
			Name string `json:"name"`
			Data []byte `json:"data"`
		} `json:"files"`
	} `json:"chart"`
}

// IsRevision reports whether a Secret or a ConfigMap is a revision of any release of Helm 3 or later.
func IsRevision(object metav1.Object) bool {
	return object.GetLabels()["owner"] == "helm" && strings.HasPrefix(object.GetName(), "sh.helm.release.v1.")
}

// DecodeChart is Decode for the revision's chart.
func DecodeChart(object *unstructured.Unstructured) (Chart, error) {
	var recorded recordedChart
	if err := decodeInto(object, &recorded); err != nil {
		return Chart{}, err
	}
	metadata := recorded.Chart.Metadata
	chart := Chart{Name: metadata.Name + "-" + metadata.Version, Revision: recorded.Revision}
	chart.Started, _ = time.Parse(time.RFC3339, recorded.Info.LastDeployed) // It stays zero if Helm has noted none.
	for _, dependency := range metadata.Dependencies {
		chart.Subcharts = append(chart.Subcharts, dependency.Name)
	}
	for _, file := range recorded.Chart.Files {
		isManifest := slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(file.Name)))
		if !isManifest || !strings.HasPrefix(file.Name, "crds/") {
			continue
		}
		crds, err := crdsIn(file.Name, file.Data)
		if err != nil {
			return chart, fmt.Errorf("read %s of the chart %s: %w", file.Name, chart.Name, err)
		}
		chart.CRDs = append(chart.CRDs, crds...)
	}
	return chart, nil
}

func crdsIn(file string, data []byte) (crds []bundle.Object, _ error) {
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), 4096)
	for {
		var document json.RawMessage
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return crds, nil
		}
		if err != nil {
			return nil, err
		}
		object := bundle.Object{Unstructured: &unstructured.Unstructured{}, Origin: bundle.Origin{File: file}}
		// A document without a kind, such as one that has only comments, is no CRD.
		if object.UnmarshalJSON(document) == nil && meta.IsCRD(object.Ref()) {
			delete(object.Object, "status")
			crds = append(crds, object)
		}
	}
}

// MarkFailed returns a copy of a revision's Secret or ConfigMap with the status "failed". All else in the record stays as it is.
func MarkFailed(object *unstructured.Unstructured, description string) (*unstructured.Unstructured, error) {
	var release map[string]json.RawMessage
	if err := decodeInto(object, &release); err != nil {
		return nil, err
	}
	var info map[string]any
	err := json.Unmarshal(release["info"], &info)
	if err != nil || info == nil {
		return nil, fmt.Errorf("the record of Helm in %s has no status", object.GetName())
	}
	info["status"], info["description"] = "failed", description
	release["info"], err = json.Marshal(info)
	if err != nil {
		return nil, err
	}
	var zipped bytes.Buffer
	zipper, _ := gzip.NewWriterLevel(&zipped, gzip.BestCompression) // Helm uses this level, so the record still fits its Secret.
	if err := errors.Join(json.NewEncoder(zipper).Encode(release), zipper.Close()); err != nil {
		return nil, err
	}
	encoded := base64.StdEncoding.EncodeToString(zipped.Bytes())
	if object.GetKind() != "ConfigMap" {
		encoded = base64.StdEncoding.EncodeToString([]byte(encoded))
	}
	failed := object.DeepCopy()
	failed.SetLabels(meta.Merged(object.GetLabels(), map[string]string{"status": "failed"}))
	return failed, unstructured.SetNestedField(failed.Object, encoded, "data", "release")
}
