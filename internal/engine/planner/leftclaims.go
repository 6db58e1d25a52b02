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

// The data on a volume is of no use without its password or key, and a new install over it would generate others.
// Once the workload has gone, nothing in the cluster ties a PersistentVolumeClaim to its Secrets, so the record does.

// ClaimsLeftNow returns the PersistentVolumeClaims that stay when the run removes what they belong to.
func ClaimsLeftNow(d *model.Decisions, a impact.Assessment) (left []record.LeftClaim) {
	before, wanted := mountersIn(d.Before), mountersIn(d.After)
	for _, item := range d.Items {
		if item.Meta == nil || !meta.IsClaimOnVolume(item.Ref) {
			continue
		}
		claim := record.LeftClaim{Ref: item.Ref}
		dropped := item.Leaving() && item.LeavesRecord
		losesUsers := item.Desired != nil && len(before.usersOf(claim)) > 0 && len(wanted.usersOf(claim)) == 0
		if dropped || losesUsers {
			left = append(left, claim)
		}
	}
	for _, kept := range a.Kept {
		if meta.IsClaimOnVolume(kept.Ref()) && kept.Target.Action == impact.Delete {
			left = append(left, record.LeftClaim{Ref: kept.Ref(), Owner: kept.Target.Ref()})
		}
	}
	for _, claim := range a.Retained {
		left = append(left, record.LeftClaim{Ref: claim.Ref(), Owner: claim.Target.Ref()})
	}
	return left
}

// ClaimsLeftEarlier returns the PersistentVolumeClaims of the record that the run neither deletes nor puts
// to use again. A run that writes nothing takes nothing from them, and gets none.
func ClaimsLeftEarlier(d *model.Decisions, a impact.Assessment) []record.LeftClaim {
	if d.Record == nil || !d.Writes() {
		return nil
	}
	wanted := mountersIn(d.After)
	return slices.DeleteFunc(slices.Clone(d.Record.LeftClaims), func(claim record.LeftClaim) bool {
		item, owner := d.ByRef[claim.Ref], d.ByRef[claim.Owner]
		deleted := item != nil && item.Action == plan.Delete
		goesWithOwner := slices.ContainsFunc(a.Dependents, func(dependent impact.Dependent) bool { return dependent.Ref() == claim.Ref && !dependent.AtRisk })
		ownerIsBack := owner != nil && owner.Desired != nil
		return deleted || goesWithOwner || ownerIsBack || len(wanted.usersOf(claim)) > 0
	})
}

// LeftClaims is what has been read about the PersistentVolumeClaims that stay behind.
type LeftClaims struct {
	// Now and Earlier are the results of ClaimsLeftNow and ClaimsLeftEarlier.
	Now, Earlier []record.LeftClaim
	// Gone has those of the earlier ones that someone has deleted since.
	Gone sets.Set[bundle.Ref]
	// Last is the bundle that the release has now. It is needed only if Now has any.
	Last *bundle.Bundle
}

// KeepSecretsOfClaims keeps the means to read the PersistentVolumeClaims that this run leaves behind, or an earlier one has.
func KeepSecretsOfClaims(before *model.Decisions, claims LeftClaims) *model.Decisions {
	remembersAny := before.Record != nil && len(before.Record.LeftClaims) > 0
	if len(claims.Now) == 0 && !remembersAny {
		return before
	}
	d := amend(before)
	now := withSecrets(d, claims.Now, claims.Last)
	earlier := slices.DeleteFunc(slices.Clone(claims.Earlier), func(claim record.LeftClaim) bool { return claims.Gone.Has(claim.Ref) })
	keepSecrets(d, slices.Concat(earlier, now))
	rememberClaims(d, now, claims.Gone)
	return d
}

// rememberClaims settles which PersistentVolumeClaims the record has: those that it had, unless they are gone, and those left now.
func rememberClaims(d *model.Decisions, left []record.LeftClaim, gone sets.Set[bundle.Ref]) {
	if d.Record != nil {
		isGone := func(claim record.LeftClaim) bool { return gone.Has(claim.Ref) }
		d.LeftClaims = slices.DeleteFunc(slices.Clone(d.Record.LeftClaims), isGone)
	}
	for _, claim := range left {
		i := slices.IndexFunc(d.LeftClaims, func(known record.LeftClaim) bool { return known.Ref == claim.Ref })
		if i < 0 {
			d.LeftClaims = append(d.LeftClaims, claim)
			continue
		}
		claim.Secrets = sortedRefs(slices.Concat(claim.Secrets, d.LeftClaims[i].Secrets))
		d.LeftClaims[i] = claim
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

// usersOf returns the workloads that mount a PersistentVolumeClaim, and the StatefulSet that made it.
func (m mounters) usersOf(claim record.LeftClaim) []*topology.Workload {
	return slices.Concat(m[claim.Ref], m[claim.Owner])
}

// withSecrets adds the Secrets that each PersistentVolumeClaim may need. Last is the bundle that the release has now.
// A generated value counts whoever reads it: a web server may have the key to the rows on the database's volume.
func withSecrets(d *model.Decisions, claims []record.LeftClaim, last *bundle.Bundle) []record.LeftClaim {
	if len(claims) == 0 {
		return nil
	}
	left := slices.Clone(claims)
	generated, before := generatedSecrets(d, last), mountersIn(d.Before)
	for i, claim := range left {
		left[i].Secrets = sortedRefs(slices.Concat(secretsReadWith(d, claim, before.usersOf(claim)), generated))
	}
	return left
}

// secretsReadWith returns the Secrets that a workload reads along with a PersistentVolumeClaim.
// If no workload of the release mounts it, any Secret of its namespace may be the one.
func secretsReadWith(d *model.Decisions, claim record.LeftClaim, users []*topology.Workload) (secrets []bundle.Ref) {
	for _, item := range d.Items {
		if !meta.IsSecret(item.Ref) || item.Entry == nil || item.Ref.Namespace != claim.Ref.Namespace {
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
	charts := provenance.ChartsOf(b.Memo)
	for _, object := range b.Objects {
		if !meta.IsSecret(object.Ref()) || object.Object["type"] == string(corev1.SecretTypeDockerConfigJson) {
			continue
		}
		ref, secret := d.Place(object.Ref()), fields.Clean(object.Unstructured)
		_ = fields.FoldStringData(secret) // It was checked before it was stored.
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

// keepSecrets keeps the Secrets that these PersistentVolumeClaims may need, and the keys that an update would take out of them.
func keepSecrets(d *model.Decisions, left []record.LeftClaim) {
	neededBy := map[bundle.Ref]bundle.Ref{}
	for _, claim := range left {
		for _, secret := range claim.Secrets {
			neededBy[secret] = claim.Ref
		}
	}
	for _, item := range d.Items {
		claim, needed := neededBy[item.Ref]
		switch {
		case !needed, item.Meta == nil, len(d.HookForms(item)) > 0:
		case item.Action == plan.Delete:
			keepItem(d, item, code.ObjectKept, fmt.Sprintf("stays with %s, whose data may need it", claim), deleteByHand(item.Ref))
		case item.Live != nil && item.Body != nil && item.Action.Writes():
			keepKeys(d, item, claim)
		}
	}
}

// keepKeys adds to what is applied the keys that a Secret would lose, with the values that they have.
func keepKeys(d *model.Decisions, item *model.Item, claim bundle.Ref) {
	live := fields.Gathered(item.Live, item.Action == plan.Adopt)
	now, _ := live.Object["data"].(map[string]any)
	wanted, _ := item.Desired.Unstructured.Object["data"].(map[string]any)
	kept := map[string]any{}
	for _, key := range fields.ReplacedKeys(item.Body, live) {
		if wanted[key] == nil {
			kept[key] = now[key]
		}
	}
	if len(kept) == 0 {
		return
	}
	summary := fmt.Sprintf("keeps what %s may need for its data: %s", claim, strings.Join(slices.Sorted(maps.Keys(kept)), ", "))
	hint := "Once the PersistentVolumeClaim is deleted, the next change to the Secret removes what is kept"
	report(d, item.Finding(plan.Warning, code.ObjectKept, summary, hint))

	applied, _ := item.Body.Object["data"].(map[string]any)
	maps.Copy(kept, applied)
	item.Body = fields.Shallow(item.Body)
	item.Body.Object["data"] = kept
	item.Changes = fields.Diff(item.Live, fields.Predict(live, item.Body))
}
