package planner

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// The data on a volume is of no use without its password or key, and a new install over it would generate new ones.
// Once the workload has gone, nothing in the cluster ties a PVC to its Secrets, so the record does.

// PVCsRetainedNow returns the PVCs that stay when the run removes what they belong to.
func PVCsRetainedNow(d *model.Decisions, assessment impact.Assessment) (retained []record.RetainedPVC) {
	before, after := mountersIn(d.TopologyBefore), mountersIn(d.TopologyAfter)
	for _, item := range d.Items {
		if item.Meta == nil || !meta.IsPVC(item.Ref) {
			continue
		}
		pvc := record.RetainedPVC{Ref: item.Ref}
		dropped := item.Leaving() && item.LeavesRecord
		losesUsers := item.Desired != nil && len(before.usersOf(pvc)) > 0 && len(after.usersOf(pvc)) == 0
		if dropped || losesUsers {
			retained = append(retained, pvc)
		}
	}
	for _, kept := range assessment.Kept {
		if meta.IsPVC(kept.Ref()) && kept.Target.Action == impact.Delete {
			retained = append(retained, record.RetainedPVC{Ref: kept.Ref(), Owner: kept.Target.Ref()})
		}
	}
	for _, pvc := range assessment.Retained {
		retained = append(retained, record.RetainedPVC{Ref: pvc.Ref(), Owner: pvc.Target.Ref()})
	}
	return retained
}

// PVCsRetainedEarlier returns the PVCs of the record that the run neither deletes nor puts
// to use again. It returns none for a run that writes nothing, since that run cannot remove their Secrets.
func PVCsRetainedEarlier(d *model.Decisions, assessment impact.Assessment) []record.RetainedPVC {
	if d.Record == nil || !d.Writes() {
		return nil
	}
	after := mountersIn(d.TopologyAfter)
	return slices.DeleteFunc(slices.Clone(d.Record.RetainedPVCs), func(pvc record.RetainedPVC) bool {
		deleted, owner := isDeleted(d.ByRef[pvc.Ref]), d.ByRef[pvc.Owner]
		goesWithOwner := slices.ContainsFunc(assessment.Dependents, func(dependent impact.Dependent) bool {
			return dependent.Ref() == pvc.Ref && !dependent.AtRisk
		})
		ownerIsBack := owner != nil && owner.Desired != nil
		return deleted || goesWithOwner || ownerIsBack || len(after.usersOf(pvc)) > 0
	})
}

// RetainedPVCs is what has been read about the PVCs that stay behind.
type RetainedPVCs struct {
	// Now are those that this run leaves behind, and Earlier those that earlier runs did.
	Now, Earlier []record.RetainedPVC
	// Gone has those of the earlier ones that someone has deleted since.
	Gone sets.Set[bundle.Ref]
	// Last is the bundle that the release has now. It is needed only if Now has any.
	Last *bundle.Bundle
}

// KeepSecretsOfPVCs keeps the Secrets that are needed to use the data on the PVCs which this run or an earlier one leaves behind.
func KeepSecretsOfPVCs(before *model.Decisions, pvcs RetainedPVCs) *model.Decisions {
	remembersAny := before.Record != nil && len(before.Record.RetainedPVCs) > 0
	if len(pvcs.Now) == 0 && !remembersAny {
		return before
	}
	d := amend(before)
	now := withSecrets(d, pvcs.Now, pvcs.Last)
	earlier := slices.DeleteFunc(slices.Clone(pvcs.Earlier), func(pvc record.RetainedPVC) bool { return pvcs.Gone.Has(pvc.Ref) })
	keepSecrets(d, slices.Concat(earlier, now))
	recordRetainedPVCs(d, now, pvcs.Gone)
	return d
}

// recordRetainedPVCs settles which PVCs the record has: those that it had, unless they are gone, and those retained now.
func recordRetainedPVCs(d *model.Decisions, retained []record.RetainedPVC, gone sets.Set[bundle.Ref]) {
	if d.Record != nil {
		isGone := func(pvc record.RetainedPVC) bool { return gone.Has(pvc.Ref) }
		d.RetainedPVCs = slices.DeleteFunc(slices.Clone(d.Record.RetainedPVCs), isGone)
	}
	for _, pvc := range retained {
		i := slices.IndexFunc(d.RetainedPVCs, func(known record.RetainedPVC) bool { return known.Ref == pvc.Ref })
		if i < 0 {
			d.RetainedPVCs = append(d.RetainedPVCs, pvc)
			continue
		}
		pvc.Secrets = sortedRefs(slices.Concat(pvc.Secrets, d.RetainedPVCs[i].Secrets))
		d.RetainedPVCs[i] = pvc
	}
}

func sortedRefs(refs []bundle.Ref) []bundle.Ref {
	return slices.Compact(slices.SortedFunc(slices.Values(refs), bundle.Ref.Compare))
}

// mounters has the workloads that mount each object. Each workload is also under its own reference.
type mounters map[bundle.Ref][]*topology.Workload

func mountersIn(index *topology.Index) mounters {
	all := mounters{}
	if index == nil {
		return all
	}
	for _, w := range index.Workloads {
		for _, ref := range append(w.Mounts(), w.Ref) {
			all[ref] = append(all[ref], w)
		}
	}
	return all
}

// usersOf returns the workloads that mount a PVC, and the StatefulSet that made it.
func (m mounters) usersOf(pvc record.RetainedPVC) []*topology.Workload {
	return slices.Concat(m[pvc.Ref], m[pvc.Owner])
}

// withSecrets adds the Secrets that each PVC may need. Last is the bundle that the release has now.
// Every generated Secret counts, whichever workload reads it: a web server may have the key to the rows on the database's volume.
func withSecrets(d *model.Decisions, pvcs []record.RetainedPVC, last *bundle.Bundle) []record.RetainedPVC {
	if len(pvcs) == 0 {
		return nil
	}
	retained := slices.Clone(pvcs)
	generated, before := generatedSecrets(d, last), mountersIn(d.TopologyBefore)
	for i, pvc := range retained {
		retained[i].Secrets = sortedRefs(slices.Concat(secretsReadWith(d, pvc, before.usersOf(pvc)), generated))
	}
	return retained
}

// secretsReadWith returns the Secrets that a workload reads along with a PVC.
// If no workload of the release mounts it, any Secret of its namespace may be the one.
// A workload's pull secret does not count, since it opens a registry and no data on a volume.
func secretsReadWith(d *model.Decisions, pvc record.RetainedPVC, users []*topology.Workload) (secrets []bundle.Ref) {
	for _, item := range d.Items {
		if !meta.IsSecret(item.Ref) || item.Entry == nil || item.Ref.Namespace != pvc.Ref.Namespace {
			continue
		}
		reads := func(w *topology.Workload) bool {
			pullsImages := slices.Contains(w.Pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: item.Ref.Name})
			return slices.Contains(w.Mounts(), item.Ref) && !pullsImages
		}
		if len(users) == 0 || slices.ContainsFunc(users, reads) {
			secrets = append(secrets, item.Ref)
		}
	}
	return secrets
}

// generatedSecrets returns the Secrets of a bundle in which a chart may have generated a value.
func generatedSecrets(d *model.Decisions, b *bundle.Bundle) (secrets []bundle.Ref) {
	charts := provenance.Parse(b.Memo)
	for _, object := range b.Objects {
		if !meta.IsSecret(object.Ref()) || object.Object["type"] == string(corev1.SecretTypeDockerConfigJson) {
			continue
		}
		ref, secret := d.Place(object.Ref()), fields.Clean(object.Unstructured)
		_ = fields.MoveStringData(secret) // It was checked before it was stored.
		data, _ := secret.Object["data"].(map[string]any)
		for _, encoded := range data {
			value, _ := base64.StdEncoding.DecodeString(fmt.Sprint(encoded))
			if charts.MayHaveGenerated(ref, d.Release.Namespace, string(value)) {
				secrets = append(secrets, ref)
				break
			}
		}
	}
	return secrets
}

// keepSecrets keeps the Secrets that these PVCs may need, and the keys that an update would take out of them.
func keepSecrets(d *model.Decisions, retained []record.RetainedPVC) {
	neededBy := map[bundle.Ref]bundle.Ref{}
	for _, pvc := range retained {
		for _, secret := range pvc.Secrets {
			neededBy[secret] = pvc.Ref
		}
	}
	for _, item := range d.Items {
		pvc, needed := neededBy[item.Ref]
		runsAsHook := len(d.HookForms(item)) > 0
		if !needed || item.Meta == nil || runsAsHook {
			continue
		}
		switch {
		case item.Action == plan.Delete:
			cancelDeletion(d, item, code.ObjectKept, fmt.Sprintf("stays with %s, whose data may need it", pvc), deleteByHand(item.Ref))
		case item.Live != nil && item.Body != nil && item.Action.Writes():
			keepKeys(d, item, pvc)
		}
	}
}

// keepKeys adds to what is applied the keys that a Secret would lose, with the values that they have.
func keepKeys(d *model.Decisions, item *model.Item, pvc bundle.Ref) {
	live := fields.WithUpgradedManagedFields(item.Live, item.Action == plan.Adopt)
	liveData, _ := live.Object["data"].(map[string]any)
	desiredData, _ := item.Desired.Unstructured.Object["data"].(map[string]any)
	kept := map[string]any{}
	for _, key := range fields.ReplacedKeys(item.Body, live) {
		if desiredData[key] == nil {
			kept[key] = liveData[key]
		}
	}
	if len(kept) == 0 {
		return
	}
	summary := fmt.Sprintf("keeps what %s may need for its data: %s", pvc, strings.Join(slices.Sorted(maps.Keys(kept)), ", "))
	hint := "Once the PersistentVolumeClaim is deleted, the next change to the Secret removes what is kept"
	report(d, item.Finding(plan.Warning, code.ObjectKept, summary, hint))

	applied, _ := item.Body.Object["data"].(map[string]any)
	maps.Copy(kept, applied)
	item.Body = fields.ShallowCopy(item.Body)
	item.Body.Object["data"] = kept
	item.Changes = fields.Diff(item.Live, fields.Predict(live, item.Body))
}
