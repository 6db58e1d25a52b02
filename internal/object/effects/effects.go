// Package effects sums up what a change to some objects means to a reviewer. It serves plans, and the comparison of two revisions.
package effects

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/rbac"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

// Object is one object of a release, whether it changes or not.
type Object struct {
	Ref    bundle.Ref
	Action plan.Action
	// Before and After are nil where the object does not exist. A hook has no Before.
	Before, After *unstructured.Unstructured
	Changes       []plan.Change
	// Schema has the changes to a CRD's spec.
	Schema []crdschema.Change
	// Overwritten is set if the object loses values that no revision has.
	Overwritten bool
	// KeepsPods is set for a workload whose Pods outlive its deletion.
	KeepsPods bool
}

// Of returns all effects but the deletions, which a caller knows better.
func Of(objects []Object, cluster rbac.Cluster, secrets *redact.Redactor) *plan.Effects {
	e := &plan.Effects{Permissions: hideInGrants(permissions(objects, cluster), secrets)}
	for _, o := range objects {
		if !o.Action.Writes() || o.After == nil {
			continue
		}
		if rollout, ok := rolloutOf(o, secrets); ok {
			e.Workloads = append(e.Workloads, rollout)
		}
		replaced := replacedData(o)
		if len(replaced) > 0 {
			e.Rewrites = append(e.Rewrites, plan.Rewrite{Action: o.Action, Ref: o.Ref, Fields: replaced})
		}
		for _, c := range o.Schema {
			if c.Tightens() {
				change := plan.SchemaChange{CRD: o.Ref.Name, Version: c.Version, Field: c.Field, Removed: c.Removes, Text: secrets.Text(c.Line())}
				e.CRDs = append(e.CRDs, change)
			}
		}
	}
	return e
}

// replacedData returns the fields with data whose values are replaced or removed.
func replacedData(o Object) (fields []string) {
	if !o.Overwritten && !meta.Is(o.Ref, "", "Secret", "ConfigMap") {
		return nil
	}
	for _, c := range o.Changes {
		if c.Before != "" && !strings.HasPrefix(c.Field, "metadata.") {
			fields = append(fields, c.Field)
		}
	}
	return fields
}

func permissions(objects []Object, cluster rbac.Cluster) []plan.Grant {
	change := rbac.Change{Before: rbac.Objects{}, After: rbac.Objects{}, Hooks: sets.New[bundle.Ref]()}
	mayGain := false
	for _, o := range objects {
		if o.Ref.Group != meta.RBAC {
			continue
		}
		if o.Before != nil {
			change.Before[o.Ref] = o.Before
		}
		if o.After != nil {
			change.After[o.Ref] = o.After
			mayGain = mayGain || o.Action.Writes()
		}
		if o.Action == plan.RunHook {
			change.Hooks.Insert(o.Ref)
		}
	}
	if !mayGain {
		return nil
	}
	return change.Gains(cluster)
}

// hideInGrants hides the names that have come from a secret value, as a user's address in an encrypted values file may.
func hideInGrants(grants []plan.Grant, secrets *redact.Redactor) []plan.Grant {
	hideEach := func(words []string) (shown []string) {
		for _, word := range words {
			shown = append(shown, hide(word, secrets))
		}
		return shown
	}
	for i, grant := range grants {
		for j, subject := range grant.Subjects {
			grant.Subjects[j].Name = hide(subject.Name, secrets)
		}
		grants[i].Rules = slices.Clone(grant.Rules) // Grants in several namespaces share their rules.
		for j, rule := range grant.Rules {
			grants[i].Rules[j].Names, grants[i].Rules[j].URLs = hideEach(rule.Names), hideEach(rule.URLs)
		}
	}
	return grants
}

func hide(value string, secrets *redact.Redactor) string {
	shown, _ := secrets.Value(redact.Place{}, value).(string)
	return shown
}
