package wire

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// WatchesPath is where the API server serves a list of Watch.
const WatchesPath = "/dunnage/watches"

// Watch is a watch that a Pod has opened at some time.
type Watch struct {
	Pod             types.UID
	Group, Resource string
	// Namespace is empty for all namespaces. Labels and Fields are the selectors.
	Namespace, Labels, Fields string
}

// Selects reports whether the watch gets the changes of an object of its resource. A selector on a field other than the
// name and the namespace is taken to match.
func (w Watch) Selects(object metav1.Object) bool {
	if w.Namespace != "" && w.Namespace != object.GetNamespace() {
		return false
	}
	known := fields.Set{"metadata.name": object.GetName(), "metadata.namespace": object.GetNamespace()}
	byField, fieldErr := fields.ParseAndTransformSelector(w.Fields, func(field, value string) (string, string, error) {
		if known.Has(field) {
			return field, value, nil
		}
		return "", "", nil // This drops the term.
	})
	byLabel, labelErr := labels.Parse(w.Labels)
	return fieldErr == nil && labelErr == nil && byField.Matches(known) && byLabel.Matches(labels.Set(object.GetLabels()))
}
