package planner

import (
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// Decide gives each wanted item its action, from the live objects. An update is
// provisional: the dry run may show that it changes nothing.
func Decide(s *work.State) {
	for _, item := range s.Items {
		if item.Want != nil && item.Target != nil {
			decideCRD(s, item)
		}
	}
	for _, item := range s.Items {
		switch {
		case item.IsHook():
			decideHook(s, item)
		case item.Want != nil && !meta.IsCRD(item.Ref):
			decideObject(s, item)
		}
	}
	if s.Foreign() {
		inheritInstaller(s)
	}
	s.Wanted = wantedTopology(s)
	checkPending(s)
}

func decideObject(s *work.State, item *work.Item) {
	if v := meta.Version(s.Definition(item), item.Version); v != nil && (v.Subresources == nil || v.Subresources.Status == nil) && item.Want.Given.Object["status"] != nil {
		item.Want.Unstructured.Object["status"] = item.Want.Given.Object["status"] // With no subresource, it is a field like any other.
	}
	item.Body = item.Want.Unstructured
	item.Replicas = fields.Replicas(item.Body, scalePath(s, item))
	switch {
	case !readable(s, item):
	case (item.Meta == nil || item.Meta.GetDeletionTimestamp() != nil) && clearedAway(s, item):
	case item.Meta == nil:
		decideAbsent(item)
	case item.Meta.GetDeletionTimestamp() != nil:
		decideTerminating(s, item)
	case item.Settled():
	case item.OwnedBy(s.Release, item.Meta):
		update(item, plan.Update)
	case meta.IsNamespace(item.Ref) && !(s.Adopt && adoptable(s, item)):
		borrowNamespace(s, item)
	case s.Adopt && adoptable(s, item), bornInKilledRun(s, item):
		update(item, plan.Adopt)
	default:
		s.Report(notOurs(s, item))
	}
}

// bornInKilledRun reports whether an object that an unfinished run was about to create
// is in a namespace, or of a kind, that the same run made. Kubernetes or the
// release's own controller was then quicker, as with the default ServiceAccount.
func bornInKilledRun(s *work.State, item *work.Item) bool {
	if _, labelled := meta.Owner(item.Meta); labelled || item.Entry == nil || item.Entry.UID != "" {
		return false
	}
	return slices.ContainsFunc([]*work.Item{s.ByRef[meta.NamespaceRef(item.Ref.Namespace)], item.Provider}, func(parent *work.Item) bool {
		return parent != nil && parent.Entry != nil && parent.Entry.Since == item.Entry.Since && parent.Entry.Original.Digest == "" &&
			parent.Meta != nil && parent.OwnedBy(s.Release, parent.Meta) && s.Record.Latest().State == plan.Pending
	})
}

// readable reports whether what was read of an item is enough to decide on. A
// read that failed for want of a webhook may be the very thing that the run
// repairs, and the write's own preconditions keep it safe.
func readable(s *work.State, item *work.Item) bool {
	switch {
	case item.ReadErr == nil:
		return true
	case apierrors.IsForbidden(item.ReadErr) && meta.IsNamespace(item.Ref):
		item.Borrowed = true
	case apierrors.IsForbidden(item.ReadErr):
		s.Report(item.Finding(plan.Error, code.Forbidden, "cannot be read: "+item.ReadErr.Error(), "Use an account that may get and list this kind"))
	case !meta.IsInstance(item.Ref):
		s.Report(item.Finding(plan.Error, code.Unreadable, "cannot be read: "+item.ReadErr.Error(), "Run again once the server answers"))
	default:
		item.Action = plan.Create
		if item.Entry != nil && item.Entry.UID != "" {
			item.Action = plan.Update
		}
		s.Report(item.Finding(plan.Unchecked, code.Unreadable, "cannot be read, so its changes are not known: "+item.ReadErr.Error(), ""))
	}
	return false
}

// clearedAway reports whether an item that has gone, or is going, is a Job that asked for that once it had
// run. Like a hook, it runs again only when the bundle changes.
func clearedAway(s *work.State, item *work.Item) bool {
	_, expires, _ := unstructured.NestedInt64(item.Body.Object, "spec", "ttlSecondsAfterFinished")
	return expires && item.RunsOnce() && item.Entry != nil && item.Entry.UID != "" && repairs(s)
}

func decideAbsent(item *work.Item) {
	created := item.Entry != nil && item.Entry.UID != ""
	if created && item.Want.Generated {
		return // It has run, and something has cleared it away.
	}
	item.Action = plan.Create
	if created {
		item.Notes = []string{"it was deleted since the last run"}
	}
}

func decideTerminating(s *work.State, item *work.Item) {
	if item.OwnedBy(s.Release, item.Meta) && !meta.IsNamespace(item.Ref) {
		item.Action, item.Notes = plan.Create, []string{"once the one that is being deleted has gone"}
		return
	}
	s.Report(terminating(item))
}

func terminating(item *work.Item) plan.Finding {
	return item.Finding(plan.Error, code.Terminating, "is being deleted", "Run again once it has gone")
}

func update(item *work.Item, action plan.Action) {
	keepScale := item.Entry == nil || ptr.Equal(item.Entry.Replicas, item.Replicas)
	item.Action, item.Body = action, fields.Yield(item.Body, item.Live, keepScale)
	item.Changes = fields.Diff(item.Live, fields.Predict(fields.Gathered(item.Live, action == plan.Adopt), item.Body))
	if action == plan.Update && item.Entry != nil && item.Entry.Fields != "" && item.Entry.Content.Digest == item.Want.Digest {
		item.Notes = []string{"edited since the last run; the bundle's fields are taken back"}
	}
}

func scalePath(s *work.State, item *work.Item) string {
	if v := meta.Version(s.Definition(item), item.Version); v != nil && v.Subresources != nil && v.Subresources.Scale != nil {
		return v.Subresources.Scale.SpecReplicasPath
	}
	return ".spec.replicas"
}

func borrowNamespace(s *work.State, item *work.Item) {
	item.Borrowed = true
	var missing []string
	for key, value := range item.Want.GetLabels() {
		if _, ours := meta.Labels(s.Release, item.Ref)[key]; !ours && item.Meta.GetLabels()[key] != value {
			missing = append(missing, key+"="+value)
		}
	}
	if slices.Sort(missing); len(missing) > 0 {
		f := item.Offering(plan.Warning, code.UsedAsIs, "exists and is used as it is, without these labels of the bundle",
			remedy.Set("To apply them", remedy.Adopt, ""))
		f.Details = missing
		s.Report(f)
	}
}

// lists reports whether another release still counts an object as its own. One
// whose record cannot be read is taken to.
func lists(s *work.State, other plan.Release, ref bundle.Ref) bool {
	rec, read := s.Others[other]
	return !read || rec != nil && slices.ContainsFunc(rec.Inventory, func(e record.Entry) bool { return e.Ref == ref })
}

func adoptable(s *work.State, item *work.Item) bool {
	owner, labelled := meta.Owner(item.Meta)
	return !labelled || owner == s.Release || !lists(s, owner, item.Ref)
}

func notOurs(s *work.State, item *work.Item) plan.Finding {
	if !adoptable(s, item) {
		owner, _ := meta.Owner(item.Meta)
		return item.Finding(plan.Error, code.NotOurs, fmt.Sprintf("exists, and belongs to the release %s", owner),
			"Rename it, or take it out of that release first; helm.sh/resource-policy: keep leaves it running")
	}
	if owner, ok := meta.HelmOwner(item.Meta); ok {
		return item.Offering(plan.Error, code.NotOurs, "exists, and belongs to the Helm release "+owner.String(),
			remedy.Set("To take it over", remedy.Adopt, ""), remedy.Set("To keep Helm's values too", remedy.ReuseValues, ""))
	}
	return item.Offering(plan.Error, code.NotOurs, "exists, and this release did not create it", remedy.Set("To take it over", remedy.Adopt, ""))
}

func decideHook(s *work.State, item *work.Item) {
	switch {
	case len(s.Runs(item)) == 0:
	case item.ReadErr != nil && !meta.IsInstance(item.Ref):
		readable(s, item)
	case item.Meta != nil && !item.OwnedBy(s.Release, item.Meta) && meta.IsNamespace(item.Ref):
		item.Borrowed, item.Hooks = true, nil
	case item.Meta != nil && !item.OwnedBy(s.Release, item.Meta) && !(s.Adopt && adoptable(s, item)):
		s.Report(notOurs(s, item))
	default:
		item.Action = plan.RunHook
	}
}

// wantedTopology counts a workload's replicas as they will be, not as the bundle gives them.
func wantedTopology(s *work.State) *topology.Index {
	var objects []*unstructured.Unstructured
	for _, item := range s.Items {
		switch {
		case item.Want != nil && (!item.IsHook() || item.Action == plan.RunHook):
			objects = append(objects, item.Want.Unstructured)
		case item.Outside && item.Live != nil:
			objects = append(objects, item.Live)
		}
	}
	index := topology.New(objects)
	for _, w := range index.Workloads {
		if item := s.ByRef[w.Ref]; item.Live != nil && item.Body != nil && fields.Replicas(item.Body, ".spec.replicas") == nil {
			w.Off = topology.WorkloadOf(item.Live).Off
		}
	}
	return index
}

// CheckNamespaces refuses objects whose namespace neither exists nor is in the bundle.
func CheckNamespaces(s *work.State) {
	reported := map[string]bool{}
	for _, item := range s.Items {
		name := item.Ref.Namespace
		live, read := s.Namespaces[name]
		own := s.ByRef[meta.NamespaceRef(name)]
		if !read || reported[name] || item.Want == nil || own != nil && own.Want != nil {
			continue
		}
		f := item.Finding(plan.Error, code.NoNamespace, fmt.Sprintf("its namespace %s neither exists nor is in the bundle", name), "Add the Namespace to the bundle, or create it")
		switch {
		case live == nil:
		case live.GetDeletionTimestamp() != nil:
			f = item.Finding(plan.Error, code.Terminating, fmt.Sprintf("its namespace %s is being deleted", name), "Run again once it has gone")
		default:
			continue
		}
		f.Origin, reported[name] = item.Want.OriginOf("metadata.namespace"), true
		s.Report(f)
	}
}
