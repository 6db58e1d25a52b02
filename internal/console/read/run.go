package read

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/console/live"
	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube/search"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/health"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

// abandonedAfter is several times the duration of a Lease, because the holder's clock may differ from ours.
const abandonedAfter = time.Minute

// run works out what a run in another process waits for, from its bundle and the live objects.
func (r *Reader) run(ctx context.Context, s *model.Decisions, v *view.Release) *view.Run {
	run := &view.Run{Waits: []view.Wait{}}
	live.Doubt(ctx) // If the run is killed, no watch reports that.
	selector := labels.Set{meta.StoreLabel: string(meta.StoreLock), meta.StoreOwnerLabel: s.Release.Name}.String()
	leases, err := r.cluster.Core.CoordinationV1().Leases(s.Release.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err == nil {
		run.Abandoned = true
		for _, lease := range leases.Items {
			run.Holder = ptr.Deref(lease.Spec.HolderIdentity, "")
			run.Abandoned = lease.Spec.RenewTime == nil || time.Since(lease.Spec.RenewTime.Time) > abandonedAfter
		}
	}
	removes := v.Revision.Operation == plan.OpDelete
	if !removes {
		run.Waits = slices.Concat(run.Waits, unready(s, v), kindWaits(s))
	}
	for _, item := range s.Items {
		if wait, ok := underWay(item, s.Redactor()); ok {
			run.Waits = append(run.Waits, wait)
		}
	}
	if removes {
		run.Waits = append(run.Waits, r.foreignWaits(ctx, s)...)
	}
	return run
}

// unready returns the objects that exist and are not ready, each with the objects that are waiting for it.
func unready(s *model.Decisions, v *view.Release) (waits []view.Wait) {
	later := map[view.Node][]view.Node{}
	for _, edge := range v.Edges {
		later[edge.From] = append(later[edge.From], edge.To)
	}
	for _, object := range v.Objects {
		if object.Health != plan.Progressing && object.Health != plan.Failing {
			continue
		}
		wait := view.Wait{Node: view.Node{Ref: object.Ref}, Health: object.Health, Message: object.Message}
		for queue := slices.Clone(later[wait.Node]); len(queue) > 0; queue = queue[1:] {
			if item := s.ByRef[queue[0].Ref]; item == nil {
				queue = append(queue, later[queue[0]]...)
			} else if item.Meta == nil || len(item.Changes) > 0 {
				wait.Blocks = append(wait.Blocks, item.Ref)
			}
		}
		waits = append(waits, wait)
	}
	return waits
}

// kindWaits returns the kinds that the release needs and that are not registered yet.
func kindWaits(s *model.Decisions) (waits []view.Wait) {
	blocked := map[string][]bundle.Ref{}
	for _, kind := range s.Bundle.RequiredKinds {
		if _, served := s.Catalog.Kinds[kind]; !served {
			blocked[kind.String()] = nil
		}
	}
	for _, item := range s.Items {
		if kind := item.Ref.GroupKind().String(); item.KindPending && item.Desired != nil {
			blocked[kind] = append(blocked[kind], item.Ref)
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(blocked)) {
		waits = append(waits, view.Wait{
			Node: view.Node{Title: "the kind " + kind}, Health: plan.Missing, Message: "it is not registered yet", Blocks: blocked[kind],
		})
	}
	return waits
}

// underWay finds a deletion, a hook or a migration that has begun and not ended.
func underWay(item *model.Item, secrets *redact.Redactor) (view.Wait, bool) {
	wait := view.Wait{Node: view.Node{Ref: item.Ref}, Health: plan.Progressing}
	switch {
	case item.Meta != nil && item.Meta.GetDeletionTimestamp() != nil:
		return terminating(item.Ref, item.Meta), true
	case item.IsHook() && item.Live != nil:
		verdict := health.Completion(item.Live)
		wait.Health, wait.Message = verdict.Health, "a hook: "+secrets.Text(verdict.Message)
		return wait, verdict.Health == plan.Progressing
	case item.Upgrade != nil && item.Upgrade.Rewrites && meta.StorageVersion(item.Upgrade.Live) == meta.StorageVersion(item.FinalCRD):
		wait.Message = fmt.Sprintf("its custom resources have yet to be migrated from %s to %s",
			strings.Join(meta.OutdatedVersions(item.Upgrade.Live), ", "), meta.StorageVersion(item.FinalCRD))
		return wait, true
	}
	return wait, false
}

func terminating(ref bundle.Ref, object metav1.Object) view.Wait {
	wait := view.Wait{Node: view.Node{Ref: ref}, Health: plan.Terminating, Message: "it is being deleted"}
	if finalizers := object.GetFinalizers(); len(finalizers) > 0 {
		wait.Message += ", and still has finalizers: " + strings.Join(finalizers, ", ")
	}
	return wait
}

// foreignWaits returns the first few terminating custom resources of each of the release's CRDs, among those that it does not manage.
func (r *Reader) foreignWaits(ctx context.Context, s *model.Decisions) (waits []view.Wait) {
	for _, name := range slices.Sorted(maps.Keys(s.CRDs)) {
		objects, err := search.CustomResources(ctx, r.cluster, s.CRDs[name])
		if err != nil {
			waits = append(waits, view.Wait{
				Node: view.Node{Ref: meta.CRDRef(name)}, Health: plan.Unknown, Message: "its custom resources cannot be read: " + err.Error(),
			})
		}
		objects = slices.DeleteFunc(objects, func(o catalog.Object) bool { return o.GetDeletionTimestamp() == nil || s.ByRef[o.Ref()] != nil })
		for _, object := range tally.First(objects) {
			waits = append(waits, terminating(object.Ref(), object))
		}
	}
	return waits
}
