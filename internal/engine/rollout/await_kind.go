package rollout

import (
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/plan"
)

// awaitKind waits until a kind is served. It polls discovery, which cannot be watched. For a kind that
// nothing declares, it gives up maxGrace after the last step that might have brought its controller up.
func (st *step) awaitKind(ctx context.Context, job model.AwaitKind) error {
	missing := unknownKind(job)
	st.onTimeout(func(context.Context) plan.Finding { return missing })
	backoff := kube.Backoff{First: 25 * time.Millisecond, Max: 250 * time.Millisecond}
	othersLastSeen := time.Now()
	for attempt := 0; ; attempt++ {
		if resource, found := st.discover(ctx, job.Kind); found {
			for _, item := range job.Items {
				st.objectOf(item).setRegistered(resource)
			}
			return nil
		}
		st.reportWaiting("no controller has registered it yet", "")
		if st.anyRunning(func(other *step) bool { return !other.awaitsKind() }) {
			othersLastSeen = time.Now()
		}
		if !job.Declared && time.Since(othersLastSeen) > maxGrace {
			return failure{missing}
		}
		if err := st.pause(ctx, backoff.Delay(attempt)); err != nil {
			return err
		}
	}
}

func (st *step) awaitsKind() bool {
	_, awaits := st.Job.(model.AwaitKind)
	return awaits
}

func unknownKind(job model.AwaitKind) plan.Finding {
	groupVersion := strings.TrimSuffix(job.Kind.GroupVersion().String(), "/") // The version may be empty.
	f := plan.Finding{
		Severity: plan.Error,
		Code:     code.UnknownKind,
		Summary:  fmt.Sprintf("nothing has registered the kind %s in %s", job.Kind.Kind, groupVersion),
		Hint:     "See the log of the controller that should register it. Or add its CRD to the sources; dunnage capture writes it to a file",
	}
	if len(job.Items) > 0 {
		f.Ref, f.Origin = job.Items[0].Ref, job.Items[0].Origin()
	}
	return f
}

// discover looks a kind up, in any version if it names none. An error counts as not found,
// because an aggregated API answers with errors while it starts.
func (st *step) discover(ctx context.Context, kind schema.GroupVersionKind) (metav1.APIResource, bool) {
	if kind.Version == "" {
		kinds, err := st.cluster.Catalog(ctx)
		return metav1.APIResource{}, err == nil && kinds.Kinds[kind.GroupKind()].Plural != ""
	}
	resources, _ := st.cluster.Resources(ctx, kind.GroupVersion())
	for _, resource := range resources {
		isSubresource := strings.Contains(resource.Name, "/")
		if resource.Kind == kind.Kind && !isSubresource {
			return resource, true
		}
	}
	return metav1.APIResource{}, false
}

// setRegistered tells an item how its kind is served. Until then its scope was a guess.
func (item *tracked) setRegistered(resource metav1.APIResource) {
	item.Kind.Plural, item.Kind.Namespaced = resource.Name, resource.Namespaced
	item.Result.Registered = new(item.Kind)
	if !resource.Namespaced {
		item.Ref.Namespace = ""
	}
}
