package migrate

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
)

const (
	// The first samples objects get a dry run whatever is predicted, and after them one in each sampleInterval.
	samples        = 16
	sampleInterval = 100
)

// predictor spares the dry run of an object whose answer is known: no webhook and no policy sees the write, and the API
// server's own code finds nothing to refuse, prune or default. It is safe for concurrent use.
//
// A server may have admission that its API does not show, such as webhooks from a file. So some objects get a dry run all
// the same, and the first of each namespace does. One answer that differs from its prediction ends all prediction.
type predictor struct {
	validator *crdschema.Validator
	// admission is read when it is first needed, which it is not for a few objects.
	admission func() admission

	mu sync.Mutex
	// asked counts the objects, and spared those of them that have had no dry run.
	asked, spared int
	namespaces    sets.Set[string]
	// refuted is set once a prediction has been wrong.
	refuted bool
}

func newPredictor(ctx context.Context, c *kube.Cluster, crd *meta.CRD, resource schema.GroupVersionResource) *predictor {
	return &predictor{
		validator: crdschema.NewValidator(crd), namespaces: sets.New[string](),
		admission: sync.OnceValue(func() admission {
			if meta.ConversionWebhook(crd) != nil {
				return admission{}
			}
			return readAdmission(ctx, c, resource)
		}),
	}
}

// spares reports whether an object needs no dry run.
func (p *predictor) spares(ctx context.Context, obj *unstructured.Unstructured) bool {
	if p.takesSample(obj.GetNamespace()) || !p.expectsNoChange(ctx, obj) {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.spared++
	return true
}

func (p *predictor) takesSample(namespace string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.asked++
	firstOfNamespace := !p.namespaces.Has(namespace)
	p.namespaces.Insert(namespace)
	return p.refuted || firstOfNamespace || p.asked <= samples || p.asked%sampleInterval == 0
}

func (p *predictor) expectsNoChange(ctx context.Context, obj *unstructured.Unstructured) bool {
	return !p.admission().mayIntercept(obj) && p.validator.PassesUnchanged(ctx, obj)
}

// trusted reports whether no prediction has been wrong.
func (p *predictor) trusted() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.refuted
}

// inUse reports whether the verdict on any object rests on a prediction.
func (p *predictor) inUse() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.spared > 0 && !p.refuted
}

// sparedNearlyAll reports whether nine objects in ten have needed no dry run.
func (p *predictor) sparedNearlyAll() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.refuted && 10*p.spared > 9*p.asked
}

// refute makes every later object get a dry run.
func (p *predictor) refute() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refuted = true
}
