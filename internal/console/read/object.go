package read

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/engine/observe"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/health"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/pods"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

// maxItems bounds each list on an object's page.
const maxItems = 100

// Object reads one object, its events and its related objects. A quick read leaves out the relations that need a search.
func (r *Reader) Object(ctx context.Context, kindName, namespace, name string, quick bool) (*view.Object, error) {
	kind, kinds, err := r.kind(ctx, kindName)
	switch {
	case err != nil:
		return nil, err
	case len(kind.Versions) == 0:
		return nil, unserved(kind, kinds)
	}
	ref := bundle.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: namespace, Name: name}
	described, crd := r.oneKind(ctx, kind, kinds)
	resource := resourceOf(described)
	var raw *unstructured.Unstructured
	if kind.Namespaced == (namespace != "") {
		raw, err = r.cluster.Get(alone(ctx), resource, namespace, name)
		// If the kind's CRD was deleted after discovery was read, the object is gone too.
		if err := kube.IgnoreNotServed(err); err != nil {
			return nil, err
		}
	}
	if raw == nil {
		return nil, fmt.Errorf("%s %w", ref, ErrAbsent)
	}
	secrets := r.redactorFor(ctx, raw)
	verdict, object := r.explainedHealth(ctx, raw, crd), shownForm(raw, secrets)
	v := &view.Object{
		Ref:        ref,
		Health:     verdict.Health,
		Message:    secrets.Text(verdict.Message),
		Created:    object.GetCreationTimestamp().Time,
		Releases:   meta.Claims(raw),
		Labels:     object.GetLabels(),
		Finalizers: append([]string{}, object.GetFinalizers()...),
		Conditions: conditionsOf(object),
		Events:     r.events(ctx, raw, secrets),
		Owners:     ownersOf(raw, kinds),
	}
	if owner, ok := meta.ReleaseOf(raw); ok {
		v.Releases = []plan.Release{owner}
	}
	if deleted := object.GetDeletionTimestamp(); deleted != nil {
		v.Deleted = deleted.Time
	}
	if meta.Is(ref, olmGroup, "ClusterServiceVersion") {
		v.DisplayName, v.Description = text(object.Object, "spec", "displayName"), text(object.Object, "spec", "description")
	}
	if quick {
		v.Dependents.Deferred, v.Needs.Deferred, v.NeededBy.Deferred = true, true, true
	} else {
		v.Dependents = r.dependents(ctx, raw, kinds)
		v.Needs, v.NeededBy = r.needs(ctx, v, object, kinds)
	}
	data, err := yaml.Marshal(object.Object)
	v.YAML = string(data)
	return v, err
}

// explainedHealth is healthOf, with the reason that its Pod gives for a workload in trouble.
func (r *Reader) explainedHealth(ctx context.Context, object *unstructured.Unstructured, crd *meta.CRD) health.Verdict {
	verdict := healthOf(object, crd)
	isInTrouble := health.Badness(verdict.Health) > health.Badness(plan.Unknown)
	if isInTrouble && meta.IsWorkload(bundle.Object{Unstructured: object}.Ref()) {
		verdict.Message = pods.NewestTrouble(r.podsOf(ctx, object)).AppendTo(verdict.Message)
	}
	return verdict
}

func (r *Reader) podsOf(ctx context.Context, workload *unstructured.Unstructured) []corev1.Pod {
	if workload.GetKind() == "Pod" {
		return []corev1.Pod{pods.Parse(workload)}
	}
	return observe.Pods(ctx, r.cluster, workload)
}

func conditionsOf(object *unstructured.Unstructured) []view.Condition {
	conditions := []view.Condition{}
	for _, c := range mapsAt(object.Object, "status", "conditions") {
		since, _ := time.Parse(time.RFC3339, text(c, "lastTransitionTime")) // A condition without a valid time is still worth showing.
		conditions = append(conditions, view.Condition{
			Type:    cmp.Or(text(c, "type"), text(c, "phase")), // A ClusterServiceVersion has phases instead of types.
			Status:  text(c, "status"),
			Reason:  text(c, "reason"),
			Message: text(c, "message"),
			Since:   since,
		})
	}
	return conditions
}

// events returns an object's Events, the latest first.
func (r *Reader) events(ctx context.Context, object *unstructured.Unstructured, secrets *redact.Redactor) view.Part[view.Event] {
	var events []view.Event
	selection := kube.Selection{
		Resource: meta.Core("events"), Namespace: object.GetNamespace(), Fields: "involvedObject.uid=" + string(object.GetUID()),
	}
	if object.GetUID() == "" {
		return part(events, nil) // The object is computed on request, as metrics are, so no Event can refer to it.
	}
	err := r.cluster.List(ctx, selection, func(item *unstructured.Unstructured) error {
		var e corev1.Event
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &e); err != nil {
			return err
		}
		event := view.Event{Type: e.Type, Reason: e.Reason, Message: secrets.Text(e.Message),
			Source: cmp.Or(e.ReportingController, e.Source.Component),
			Count:  max(1, int(e.Count)), Last: cmp.Or(e.LastTimestamp.Time, e.EventTime.Time, e.CreationTimestamp.Time)}
		if e.Series != nil {
			event.Count, event.Last = int(e.Series.Count), e.Series.LastObservedTime.Time
		}
		events = append(events, event)
		return nil
	})
	slices.SortStableFunc(events, func(a, b view.Event) int { return b.Last.Compare(a.Last) })
	return part(events, problems(err))
}

func part[T any](items []T, problems []string) view.Part[T] {
	n := min(len(items), maxItems)
	return view.Part[T]{Items: append([]T{}, items[:n]...), Omitted: len(items) - n, Problems: problems}
}
