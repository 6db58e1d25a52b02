package conversion

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
)

// callLimit is short because a firewall may drop the proxy's packets.
const callLimit = 10 * time.Second

// ErrUnreachable means that a conversion webhook cannot be asked directly. It may still answer the API server.
var ErrUnreachable = errors.New("the conversion webhook cannot be called through the API server's Service proxy")

// Webhook asks a CRD's conversion webhook through the API server's Service proxy. A dry run converts only to the
// storage version and back, so nothing else can tell what another version would keep. It is safe for concurrent use.
type Webhook struct {
	cluster *kube.Cluster
	crd     *meta.CRD
	schemas Schemas

	mu sync.Mutex
	// unreachable is the first failure. No call is made after it.
	unreachable error
}

// NewWebhook makes no request. The CRD may be nil, or have no webhook; every call then gives ErrUnreachable.
func NewWebhook(c *kube.Cluster, crd *meta.CRD, schemas Schemas) *Webhook {
	w := &Webhook{cluster: c, crd: crd, schemas: schemas}
	if _, ok := meta.ConversionService(crd); !ok {
		w.unreachable = fmt.Errorf("%w: no Service is known for it", ErrUnreachable)
	}
	return w
}

// Convert returns an object as it would be read through a version, pruned by that version's schema.
// The object is taken to come from storage, where a read fills in the defaults of its own version.
func (w *Webhook) Convert(ctx context.Context, object *unstructured.Unstructured, version string) (*unstructured.Unstructured, error) {
	w.mu.Lock()
	unreachable := w.unreachable
	w.mu.Unlock()
	if unreachable != nil {
		return nil, unreachable
	}
	object = object.DeepCopy()
	defaulting.Default(object.Object, w.schemas[object.GroupVersionKind().Version])
	converted, err := w.call(ctx, object, w.crd.Spec.Group+"/"+version)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		// The cause is not wrapped, or a caller would take it for a failure of the API server and try again.
		w.unreachable = fmt.Errorf("%w: %s", ErrUnreachable, err.Error())
		return nil, w.unreachable
	}
	if schema := w.schemas[version]; schema != nil && !w.crd.Spec.PreserveUnknownFields {
		pruning.Prune(converted.Object, schema, true)
	}
	return converted, nil
}

func (w *Webhook) call(ctx context.Context, object *unstructured.Unstructured, apiVersion string) (*unstructured.Unstructured, error) {
	review := apiextensionsv1.ConversionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: meta.Extensions + "/v1", Kind: "ConversionReview"},
		Request: &apiextensionsv1.ConversionRequest{
			UID: uuid.NewUUID(), DesiredAPIVersion: apiVersion, Objects: []runtime.RawExtension{{Object: object}},
		},
	}
	if !slices.Contains(w.crd.Spec.Conversion.Webhook.ConversionReviewVersions, "v1") {
		review.APIVersion += "beta1" // It has the same fields.
	}
	body, err := json.Marshal(review)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	service := meta.ConversionWebhook(w.crd).Service
	data, err := w.cluster.Core.CoreV1().RESTClient().Post().Namespace(service.Namespace).Resource("services").
		Name(fmt.Sprintf("https:%s:%d", service.Name, ptr.Deref(service.Port, 443))).SubResource("proxy").Suffix(ptr.Deref(service.Path, "")).
		SetHeader("Content-Type", "application/json").SetHeader("Accept", "application/json").Body(body).DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	var answer apiextensionsv1.ConversionReview
	if json.Unmarshal(data, &answer) != nil || answer.Response == nil || len(answer.Response.ConvertedObjects) != 1 {
		return nil, errors.New("it did not answer with a converted object")
	}
	converted := &unstructured.Unstructured{}
	if converted.UnmarshalJSON(answer.Response.ConvertedObjects[0].Raw) != nil || converted.GetAPIVersion() != apiVersion {
		return nil, fmt.Errorf("it did not answer with an object of %s", apiVersion)
	}
	return converted, nil
}
