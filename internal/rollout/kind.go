package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/code"
	"dunnage.dev/dunnage/internal/work"
	"dunnage.dev/dunnage/plan"
)

// awaitKind polls discovery, which cannot be watched. An undeclared kind gets
// the grace from the moment when nothing else in the run is on its way.
func (st *step) awaitKind(ctx context.Context, job work.AwaitKind) error {
	missing := job.Items[0].Finding(plan.Error, code.UnknownKind, fmt.Sprintf("nothing has registered the kind %s in %s", job.Kind.Kind, job.Kind.GroupVersion()),
		"See the log of the controller that should. Or add its CRD to the sources; dunnage capture writes it to a file")
	st.ifStuck(func(context.Context) plan.Finding { return missing })
	alone := time.Now()
	for delay := 25 * time.Millisecond; ; delay = min(2*delay, 250*time.Millisecond) {
		resources, _ := st.c.Resources(ctx, job.Kind.GroupVersion()) // A group that is coming up answers with errors.
		i := slices.IndexFunc(resources, func(r metav1.APIResource) bool { return r.Kind == job.Kind.Kind && !strings.Contains(r.Name, "/") })
		if i >= 0 {
			for _, item := range job.Items {
				register(item, resources[i])
			}
			return nil
		}
		st.waiting("a controller to register it", "")
		if st.anyRunning(func(other *step) bool { _, kind := other.Job.(work.AwaitKind); return !kind }) {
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

// register tells an item how to reach its kind, whose scope had been a guess.
func register(item *work.Item, resource metav1.APIResource) {
	item.Kind.Plural, item.Kind.Namespaced = resource.Name, resource.Namespaced
	if resource.Namespaced {
		return
	}
	item.Ref.Namespace = ""
	item.Want.SetNamespace("")
	for _, form := range item.Hooks {
		form.SetNamespace("")
	}
}
