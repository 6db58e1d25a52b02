package planner

import (
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// Decide gives each desired item its action, from the live objects. An update is provisional: the dry run may show
// that it changes nothing. The items that leave the release get theirs from DecideRemoval, unless the run hands them over.
func Decide(desired *model.Desired, observed *model.Observed) *model.Decisions {
	d := undecided(desired, observed)
	decideDesired(d)
	switch {
	case d.HandsOver:
		decideForget(d)
	case d.Uninstalls && !d.Recorded:
		claimUnrecorded(d)
	default:
		decideTakeover(d)
	}
	return d
}

func decideDesired(d *model.Decisions) {
	for _, item := range d.Items {
		if item.Desired != nil && item.Target != nil {
			decideCRD(d, item)
		}
	}
	for _, item := range d.Items {
		switch {
		case item.IsHook():
			decideHook(d, item)
		case item.Desired != nil && !meta.IsCRD(item.Ref):
			decideObject(d, item)
		}
	}
	if !d.OwnsCRDs {
		inheritInstaller(d)
	}
	d.After = wantedTopology(d)
	checkPending(d)
}

func decideObject(d *model.Decisions, item *model.Item) {
	if v := meta.Version(d.Definition(item), item.Version); v != nil && (v.Subresources == nil || v.Subresources.Status == nil) && item.Desired.Given.Object["status"] != nil {
		withStatus := *item.Desired
		withStatus.Unstructured = fields.Shallow(item.Desired.Unstructured)
		withStatus.Unstructured.Object["status"] = item.Desired.Given.Object["status"] // With no subresource, it is a field like any other.
		item.Desired = &withStatus
	}
	item.Body = item.Desired.Unstructured
	item.Replicas = fields.Replicas(item.Body, scalePath(d.Definition(item), item.Version))
	switch {
	case !readable(d, item):
	case (item.Meta == nil || item.Meta.GetDeletionTimestamp() != nil) && clearedAway(d, item):
	case item.Meta == nil:
		decideAbsent(item)
	case item.Meta.GetDeletionTimestamp() != nil:
		decideTerminating(d, item)
	case item.UpToDate():
	case item.OwnedBy(d.Release, item.Meta):
		update(item, plan.Update)
	case meta.IsNamespace(item.Ref) && !(d.Adopt && adoptable(d, item)):
		borrowNamespace(d, item)
	case d.Adopt && adoptable(d, item), bornInKilledRun(d, item):
		update(item, plan.Adopt)
	default:
		report(d, notOurs(d, item))
	}
}

// bornInKilledRun reports whether an object that an unfinished run was about to create
// is in a namespace, or of a kind, that the same run made. Kubernetes or the
// release's own controller was then quicker, as with the default ServiceAccount.
func bornInKilledRun(d *model.Decisions, item *model.Item) bool {
	if _, labelled := meta.Owner(item.Meta); labelled || item.Entry == nil || item.Entry.UID != "" {
		return false
	}
	return slices.ContainsFunc([]*model.Item{d.ByRef[meta.NamespaceRef(item.Ref.Namespace)], d.ProviderOf(item)}, func(parent *model.Item) bool {
		return parent != nil && parent.Entry != nil && parent.Entry.Since == item.Entry.Since && parent.Entry.Original.Digest == "" &&
			parent.Meta != nil && parent.OwnedBy(d.Release, parent.Meta) && d.Record.Latest().State == plan.Pending
	})
}

// readable reports whether what was read of an item is enough to decide on. A
// read that failed for want of a webhook may be the very thing that the run
// repairs, and the write's own preconditions keep it safe.
func readable(d *model.Decisions, item *model.Item) bool {
	switch {
	case item.ReadErr == nil:
		return true
	case apierrors.IsForbidden(item.ReadErr) && meta.IsNamespace(item.Ref):
		item.UsedAsIs = true
	case apierrors.IsForbidden(item.ReadErr):
		report(d, item.Finding(plan.Error, code.Forbidden, "cannot be read: "+item.ReadErr.Error(), "Use an account that may get and list this kind"))
	case !meta.IsInstance(item.Ref):
		report(d, item.Finding(plan.Error, code.Unreadable, "cannot be read: "+item.ReadErr.Error(), "Run again once the server answers"))
	default:
		item.Action = plan.Create
		if item.Entry != nil && item.Entry.UID != "" {
			item.Action = plan.Update
		}
		report(d, item.Finding(plan.Unchecked, code.Unreadable, "cannot be read, so its changes are not known: "+item.ReadErr.Error(), ""))
	}
	return false
}

// clearedAway reports whether an item that has gone, or is going, is a Job that asked for that once it had
// run. Like a hook, it runs again only when the bundle changes.
func clearedAway(d *model.Decisions, item *model.Item) bool {
	_, expires, _ := unstructured.NestedInt64(item.Body.Object, "spec", "ttlSecondsAfterFinished")
	return expires && item.RunsOnce() && item.Entry != nil && item.Entry.UID != "" && repairs(d.Desired)
}

func decideAbsent(item *model.Item) {
	created := item.Entry != nil && item.Entry.UID != ""
	if created && item.Desired.Generated {
		return // It has run, and something has cleared it away.
	}
	item.Action = plan.Create
	if created {
		item.Notes = []string{"it was deleted since the last run"}
	}
}

func decideTerminating(d *model.Decisions, item *model.Item) {
	if item.OwnedBy(d.Release, item.Meta) && !meta.IsNamespace(item.Ref) {
		item.Action, item.Notes = plan.Create, []string{"once the one that is being deleted has gone"}
		return
	}
	report(d, terminating(item))
}

func terminating(item *model.Item) plan.Finding {
	return item.Finding(plan.Error, code.Terminating, "is being deleted", "Run again once it has gone")
}

func update(item *model.Item, action plan.Action) {
	keepScale := item.Entry == nil || ptr.Equal(item.Entry.Replicas, item.Replicas)
	item.Action, item.Body = action, fields.Yield(item.Body, item.Live, keepScale)
	item.Changes = fields.Diff(item.Live, fields.Predict(fields.Gathered(item.Live, action == plan.Adopt), item.Body))
	if action == plan.Update && item.Entry != nil && item.Entry.Fields != "" && item.Entry.Content.Digest == item.Desired.Digest {
		item.Notes = []string{"edited since the last run; the bundle's fields are taken back"}
	}
}

// scalePath returns where a kind has its replica count. The CRD is nil for a built-in kind.
func scalePath(crd *meta.CRD, version string) string {
	if v := meta.Version(crd, version); v != nil && v.Subresources != nil && v.Subresources.Scale != nil {
		return v.Subresources.Scale.SpecReplicasPath
	}
	return ".spec.replicas"
}

func borrowNamespace(d *model.Decisions, item *model.Item) {
	item.UsedAsIs = true
	var missing []string
	for key, value := range item.Desired.GetLabels() {
		if _, ours := meta.Labels(d.Release, item.Ref)[key]; !ours && item.Meta.GetLabels()[key] != value {
			missing = append(missing, key+"="+value)
		}
	}
	if slices.Sort(missing); len(missing) > 0 {
		f := item.Offering(plan.Warning, code.UsedAsIs, "exists and is used as it is, without these labels of the bundle",
			remedy.Set("To apply them", remedy.Adopt, ""))
		f.Details = missing
		report(d, f)
	}
}

// lists reports whether another release still counts an object as its own. One
// whose record cannot be read is taken to.
func lists(d *model.Decisions, other plan.Release, ref bundle.Ref) bool {
	rec, read := d.OtherReleases[other]
	return !read || rec != nil && slices.ContainsFunc(rec.Inventory, func(e record.Entry) bool { return e.Ref == ref })
}

func adoptable(d *model.Decisions, item *model.Item) bool {
	owner, labelled := meta.Owner(item.Meta)
	return !labelled || owner == d.Release || !lists(d, owner, item.Ref)
}

func notOurs(d *model.Decisions, item *model.Item) plan.Finding {
	if !adoptable(d, item) {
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

func decideHook(d *model.Decisions, item *model.Item) {
	switch {
	case len(d.HookForms(item)) == 0:
	case item.ReadErr != nil && !meta.IsInstance(item.Ref):
		readable(d, item)
	case item.Meta != nil && !item.OwnedBy(d.Release, item.Meta) && meta.IsNamespace(item.Ref):
		item.UsedAsIs, item.Hooks = true, nil
	case item.Meta != nil && !item.OwnedBy(d.Release, item.Meta) && !(d.Adopt && adoptable(d, item)):
		report(d, notOurs(d, item))
	default:
		item.Action = plan.RunHook
	}
}

// wantedTopology counts a workload's replicas as they will be, not as the bundle gives them.
func wantedTopology(d *model.Decisions) *topology.Index {
	var objects []*unstructured.Unstructured
	for _, item := range d.Items {
		switch {
		case item.Desired != nil && (!item.IsHook() || item.Action == plan.RunHook):
			objects = append(objects, item.Desired.Unstructured)
		case item.LeftAlone && item.Live != nil:
			objects = append(objects, item.Live)
		}
	}
	index := topology.New(objects)
	for _, w := range index.Workloads {
		if item := d.ByRef[w.Ref]; item.Live != nil && item.Body != nil && fields.Replicas(item.Body, ".spec.replicas") == nil {
			w.Off = topology.WorkloadOf(item.Live).Off
		}
	}
	return index
}

// Surround adds what the writes will meet, and refuses the objects whose namespace neither exists nor is in the bundle.
func Surround(before *model.Decisions, surroundings model.Surroundings) *model.Decisions {
	d := amend(before)
	d.Surroundings = surroundings
	checkNamespaces(d)
	return d
}

func checkNamespaces(d *model.Decisions) {
	reported := map[string]bool{}
	for _, item := range d.Items {
		name := item.Ref.Namespace
		live, read := d.NamespaceAtStart(name)
		own := d.ByRef[meta.NamespaceRef(name)]
		if !read || reported[name] || item.Desired == nil || own != nil && own.Desired != nil {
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
		f.Origin, reported[name] = item.Desired.OriginOf("metadata.namespace"), true
		report(d, f)
	}
}
