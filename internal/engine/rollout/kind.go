package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/plan"
)

// awaitKind polls discovery, which cannot be watched. An undeclared kind gets
// the grace from the moment when nothing else in the run is on its way.
func (st *step) awaitKind(ctx context.Context, job model.AwaitKind) error {
	missing := plan.Finding{Severity: plan.Error, Code: code.UnknownKind,
		Summary: fmt.Sprintf("nothing has registered the kind %s in %s", job.Kind.Kind, strings.TrimSuffix(job.Kind.GroupVersion().String(), "/")),
		Hint:    "See the log of the controller that should. Or add its CRD to the sources; dunnage capture writes it to a file"}
	if len(job.Items) > 0 {
		missing.Ref, missing.Origin = job.Items[0].Ref, job.Items[0].Origin()
	}
	st.ifStuck(func(context.Context) plan.Finding { return missing })
	alone := time.Now()
	for delay := 25 * time.Millisecond; ; delay = min(2*delay, 250*time.Millisecond) {
		if resource, ok := st.served(ctx, job.Kind); ok {
			for _, item := range job.Items {
				register(st.objectOf(item), resource)
			}
			return nil
		}
		st.waiting("a controller to register it", "")
		if st.anyRunning(func(other *step) bool { _, kind := other.Job.(model.AwaitKind); return !kind }) {
			alone = time.Now()
		}
		if !job.Declared && time.Since(alone) > grace {
			return failure{missing}
		}
		if err := st.pause(ctx, delay); err != nil {
			return err
		}
	}
}

// served looks a kind up, in any version if it has none. An error counts as no:
// a group that is coming up answers with errors.
func (st *step) served(ctx context.Context, kind schema.GroupVersionKind) (metav1.APIResource, bool) {
	if kind.Version == "" {
		kinds, err := st.c.Catalog(ctx)
		return metav1.APIResource{}, err == nil && kinds.Kinds[kind.GroupKind()].Plural != ""
	}
	resources, _ := st.c.Resources(ctx, kind.GroupVersion())
	i := slices.IndexFunc(resources, func(r metav1.APIResource) bool { return r.Kind == kind.Kind && !strings.Contains(r.Name, "/") })
	if i < 0 {
		return metav1.APIResource{}, false
	}
	return resources[i], true
}

// register tells an item how to reach its kind, whose scope had been a guess.
func register(item *tracked, resource metav1.APIResource) {
	item.Kind.Plural, item.Kind.Namespaced = resource.Name, resource.Namespaced
	item.Result.Registered = new(item.Kind)
	if !resource.Namespaced {
		item.Ref.Namespace = ""
	}
}
