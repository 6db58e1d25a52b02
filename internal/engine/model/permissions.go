package model

import (
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"

	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// Permission is some verbs on a resource, as RBAC grants them.
type Permission struct {
	Verbs                        []string
	Group, Resource, Subresource string
	// Namespace is empty for all namespaces, and for a cluster-scoped resource.
	Namespace string
	// Item, if set, is the one object that the verbs are needed on. Otherwise they are needed on any name.
	Item *Item
	Need Need
}

// Need says when a permission is needed.
type Need int

const (
	// Always is for a permission without which the run does not start.
	Always Need = iota
	// ToRollBack is for a permission that only the automatic rollback would use.
	ToRollBack
	// UnlessMustFinish is for a permission without which an automatic rollback still goes as far as it can.
	UnlessMustFinish
)

// Permissions returns what the plan's steps, its record, its lock and its backups need.
// Fallback is the namespace that takes the lock and the backups while the release's own is terminating.
func (p *Plan) Permissions(fallback string) []Permission {
	needed := p.storagePermissions(fallback)
	for _, kept := range p.Impact.Kept {
		needed = append(needed, Permission{
			Verbs: []string{"get", "patch"}, Need: UnlessMustFinish,
			Group: kept.Kind.Group, Resource: kept.Kind.Plural, Namespace: kept.Namespace,
		})
	}
	for _, task := range p.Tasks {
		if task.Job != nil {
			needed = append(needed, task.Job.Permissions()...)
		}
	}
	return slices.DeleteFunc(needed, func(permission Permission) bool {
		switch permission.Need {
		case ToRollBack:
			return !p.MayRollBack
		case UnlessMustFinish:
			return p.MustFinish
		}
		return false
	})
}

func (p *Plan) storagePermissions(fallback string) (needed []Permission) {
	recorded, namespace := p.Recorded, p.Release.Namespace
	if p.Storage.NamespaceTerminating {
		recorded, namespace = false, fallback
	}
	backsUp := slices.ContainsFunc(p.Tasks, func(t Task) bool { return t.Action == plan.Backup || t.Action == plan.Migrate })
	backsUpToCluster := backsUp && p.BackupDir == ""
	if recorded || backsUpToCluster {
		verbs := []string{"get", "list", "create", "update", "delete"}
		needed = append(needed, Permission{Verbs: verbs, Resource: "secrets", Namespace: namespace})
	}
	if recorded || len(p.CRDsToLock()) > 0 {
		verbs := []string{"get", "create", "update", "delete"}
		needed = append(needed, Permission{Verbs: verbs, Group: coordinationv1.GroupName, Resource: "leases", Namespace: namespace})
	}
	return needed
}

// noPermissions is embedded in the jobs that write no object of their own.
type noPermissions struct{}

// Permissions implements Job.
func (noPermissions) Permissions() []Permission { return nil }

func toWrite(item *Item, verbs ...string) []Permission {
	if item.Kind.Plural == "" {
		return nil // A kind that is not registered yet has no resource name to ask about.
	}
	return []Permission{{Verbs: verbs, Group: item.Ref.Group, Resource: item.Kind.Plural, Namespace: item.Ref.Namespace, Item: item}}
}

func toWriteUnmanaged(objects []catalog.Object, verbs ...string) (needed []Permission) {
	for _, object := range objects {
		needed = append(needed, Permission{
			Verbs: verbs, Group: object.Kind.Group, Resource: object.Kind.Plural, Namespace: object.GetNamespace(),
		})
	}
	return needed
}

func toMigrate(crd *meta.CRD) []Permission {
	return []Permission{
		{Verbs: []string{"list", "get", "patch"}, Group: crd.Spec.Group, Resource: crd.Spec.Names.Plural},
		{Verbs: []string{"update", "patch"}, Group: meta.Extensions, Resource: meta.CRDs().Resource},
		{Verbs: []string{"patch"}, Group: meta.Extensions, Resource: meta.CRDs().Resource, Subresource: "status"},
	}
}

func only(need Need, permissions []Permission) []Permission {
	for i := range permissions {
		permissions[i].Need = need
	}
	return permissions
}
