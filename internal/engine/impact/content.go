package impact

import (
	"crypto/sha256"
	"encoding/json"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Content identifies what is lost with an object. It leaves out the status and the metadata that
// controllers change while an object is on its way out, since no backup is worth making for those.
type Content [sha256.Size]byte

// ContentOf returns the digest of an object's content.
func ContentOf(object *unstructured.Unstructured) Content {
	content := maps.Clone(object.Object)
	delete(content, "status")
	content["metadata"] = metav1.ObjectMeta{Labels: object.GetLabels(), Annotations: object.GetAnnotations()}
	data, _ := json.Marshal(content) // It came from JSON.
	return sha256.Sum256(data)
}
