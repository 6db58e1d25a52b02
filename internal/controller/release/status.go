package release

import (
	"slices"

	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/internal/controller/reconciler"
	runinputs "dunnage.dev/dunnage/internal/release/inputs"
)

const (
	maxAPIs    = 100
	maxSources = 32
)

func (adapter) SetStatus(object client.Object, s reconciler.Status) {
	r := object.(*v1.Release)
	status := &r.Status
	ready := apimeta.FindStatusCondition(status.Conditions, v1.Ready)
	sameState := ready != nil && ready.Reason == s.Reason && status.ObservedGeneration == r.Generation
	if !s.Unchanged || !sameState {
		status.Findings, status.OmittedFindings = findings(s.Findings, r.DeletionTimestamp != nil)
	}
	status.ObservedGeneration, status.Failure = r.Generation, s.Failure
	status.ObservedReconcile = truncate(r.Annotations[v1.ReconcileAnnotation])
	setConditions(r, s)
	status.Outside, status.OmittedOutside, status.Services = nil, int64(s.Outside.Omitted), nil
	for _, service := range s.Outside.Services {
		status.Services = append(status.Services, service.Name)
	}
	for _, ref := range s.Outside.Refs {
		status.Outside = append(status.Outside, v1.ObjectReference(ref))
	}
	if s.Record != nil {
		status.Revision = int64(s.Record.Revision)
	}
	if s.Sources != nil {
		status.Sources = nil
		for _, source := range runinputs.WithoutValueDigests(s.Sources)[:min(len(s.Sources), maxSources)] {
			status.Sources = append(status.Sources, v1.ResolvedSource{Location: truncate(source.Location), Resolved: source.Resolved})
		}
	}
	if s.APIs != nil {
		// The number of custom resources is left out. With it, the status would change all the time.
		status.APIs, status.OmittedAPIs = nil, int64(max(0, len(s.APIs)-maxAPIs))
		for _, api := range s.APIs[:min(len(s.APIs), maxAPIs)] {
			status.APIs = append(status.APIs, v1.API{
				Group: api.Group, Kind: api.Kind, Presence: string(api.Presence), Provider: string(api.Provider),
				Versions: api.Versions, StorageVersion: api.StorageVersion,
			})
		}
	}
}

// setConditions sets Ready, and at most one of kstatus's abnormal-true conditions, Reconciling and Stalled.
func setConditions(r *v1.Release, s reconciler.Status) {
	ready, abnormal := metav1.ConditionFalse, v1.Reconciling
	switch {
	case s.Reason == v1.ReasonSucceeded:
		ready, abnormal = metav1.ConditionTrue, ""
	case s.Reason == v1.ReasonSuspended:
		ready, abnormal = metav1.ConditionUnknown, ""
	case s.Reason == v1.ReasonProgressing:
		ready = metav1.ConditionUnknown
	case s.Stalled:
		abnormal = v1.Stalled
	}
	conditions := &r.Status.Conditions
	*conditions = slices.DeleteFunc(*conditions, func(c metav1.Condition) bool { return c.Type != v1.Ready && c.Type != abnormal })
	condition := metav1.Condition{Type: v1.Ready, Status: ready, ObservedGeneration: r.Generation, Reason: s.Reason, Message: s.Message}
	apimeta.SetStatusCondition(conditions, condition)
	if abnormal != "" {
		condition.Type, condition.Status = abnormal, metav1.ConditionTrue
		apimeta.SetStatusCondition(conditions, condition)
	}
}
