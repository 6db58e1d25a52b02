package planner_test

import (
	"errors"
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// uninstall is the delete of a release with these objects.
func uninstall(objects ...string) scene { return scene{deletes: true, installed: objects} }

// prune is an upgrade that drops these objects, and keeps a ConfigMap.
func prune(objects ...string) scene {
	stays := object("ConfigMap", "stays", "")
	return scene{installed: append(objects, stays), wanted: list(stays)}
}

func (c scene) withPolicy(policy model.Policy) scene {
	c.Policy = policy
	return c
}

func (c scene) withOthers(objects ...string) scene {
	c.others = objects
	return c
}

func (c scene) withRequest(adjust func(*model.Request)) scene {
	c.request = adjust
	return c
}

func (c scene) withObserved(adjust func(*model.Observed)) scene {
	c.observed = adjust
	return c
}

// replacedSince says that the first installed object has been deleted and created again by someone else.
func replacedSince(r *model.Request) { r.Record.Inventory[0].UID = "another" }

func TestDecidingALeavingObject(t *testing.T) {
	settings, pvc := object("ConfigMap", "a", ""), object("PersistentVolumeClaim", "a", "")
	adopted := func(r *model.Request) {
		original := parse(t, list(settings))[0]
		r.Originals = map[bundle.Ref]*unstructured.Unstructured{original.Ref(): original.Unstructured}
	}
	const deleteHook = "helm.sh/hook: pre-delete"
	widget := uninstall(object("Widget", "a", "")).withOthers(crd("Widget", ""))
	orphan := model.Policy{Instances: model.OrphanInstances}
	expectDecisions(t, "a", []decision{
		{"pruned", prune(settings), "delete"},
		{"gone already", prune(settings).withObserved(func(o *model.Observed) { clear(o.Objects) }), "none leaves-record"},
		{"replaced by someone else", prune(settings).withRequest(replacedSince), "none leaves-record warning[object-kept]"},
		{"taken by another release", prune(labelledFor("other", settings)), "none leaves-record warning[object-kept]"},
		{"forbidden to read", uninstall(settings).withObserved(readsFail(forbidden())), "none error[forbidden]"},
		{"unreadable", uninstall(settings).withObserved(readsFail(errors.New("timeout"))), "none error[unreadable]"},
		{"adopted by a run that is rolled back", prune(settings).withRequest(adopted), "restore"},
		{"kept by its resource policy", prune(kept(settings)), "none leaves-record warning[object-kept]"},
		{"the same, and created by the failed run", prune(kept(settings)).withRequest(rollsBack("a")), "delete"},
		{"handed over", uninstall(settings).withRequest(func(r *model.Request) { r.Operation = plan.OpForget }), "forget"},

		{"a PVC", prune(pvc), "none leaves-record warning[volume-data]"},
		{"a PVC whose loss is allowed", prune(pvc).withPolicy(allowing("shop/a", code.VolumeData)), "delete accepted[volume-data]"},
		{"a PVC that the failed run created", prune(pvc).withRequest(rollsBack("a")), "delete"},

		{"a delete hook", uninstall(job("a", deleteHook)), "delete"},
		{"a delete hook that asks to be kept",
			uninstall(job("a", deleteHook+", helm.sh/resource-policy: keep")), "hook leaves-record warning[object-kept]"},
		{"a delete hook that is a PVC", uninstall(annotated(deleteHook, pvc)), "hook leaves-record warning[volume-data]"},

		{"a custom resource", widget, "delete"},
		{"a custom resource, with --instances orphan", widget.withPolicy(orphan), "orphan accepted[no-clean-up]"},
		{"a built-in object, with --instances orphan", uninstall(finalized(settings)).withPolicy(orphan), "delete"},
		{"the same, and stuck on its finalizer", uninstall(terminating(finalized(settings))).withPolicy(orphan), "orphan accepted[no-clean-up]"},
	})
}

func TestDecidingALeavingCRD(t *testing.T) {
	definition, unmanaged := crd("Widget", ""), object("Widget", "theirs", "")
	ours, shared := claimedBy(definition, "app"), claimedBy(definition, "app", "other")
	crds := func(choice model.Instances) model.Policy { return model.Policy{RemoveCRDs: true, Instances: choice} }
	inUse := uninstall(ours).withOthers(unmanaged)
	convertedHere := append(widgetOperator(), claimedBy(crd("Widget", converted, "v1", "v2"), "app", "other"))
	expectDecisions(t, widgetCRD, []decision{
		{"a delete", uninstall(ours), "unclaim"},
		{"a delete with --crds", uninstall(ours).withPolicy(crds("")), "delete"},
		{"replaced by someone else", uninstall(ours).withPolicy(crds("")).withRequest(replacedSince), "unclaim"},
		{"shared", uninstall(shared).withPolicy(crds("")), "unclaim"},
		{"shared with a release that is gone", uninstall(shared).withPolicy(crds("")).withObserved(otherReleaseIsGone), "delete"},
		{"shared, and converted by this release", uninstall(convertedHere...), "unclaim error[crd-conflict]"},

		{"in use", inUse.withPolicy(crds("")), "delete error[foreign-instances]"},
		{"in use, with --instances delete", inUse.withPolicy(crds(model.DeleteInstances)), "delete accepted[foreign-instances]"},
		{"in use, with --instances keep", inUse.withPolicy(crds(model.KeepInstances)), "unclaim warning[crd-kept]"},

		{"pruned", prune(ours), "delete"},
		{"pruned, and in use", prune(ours).withOthers(unmanaged), "none warning[crd-kept]"},
		{"pruned, and kept by its resource policy", prune(kept(definition)), "unclaim"},
	})
}

func TestDecidingALeavingNamespace(t *testing.T) {
	release := uninstall(object("Namespace", "shop", ""), object("ConfigMap", "a", ""))
	secretOf := func(name string) string {
		labels := fmt.Sprintf("labels: {%s: %s, %s: %s}", meta.StoreLabel, meta.StoreRecord, meta.StoreOwnerLabel, name)
		return with(labels, object("Secret", "record", ""))
	}
	ownedBy := func(owners string) string {
		return with("ownerReferences: ["+owners+"]", object("Secret", "owned", ""))
	}
	const stays = "delete warning[namespace-kept]"
	expectDecisions(t, "shop", []decision{
		{"with only the release's objects", release, "delete"},
		{"with an unmanaged object", release.withOthers(object("ConfigMap", "theirs", "")), stays},
		{"with what every namespace has",
			release.withOthers(object("ServiceAccount", "default", ""), object("ConfigMap", "kube-root-ca.crt", "")), "delete"},
		{"with another ServiceAccount", release.withOthers(object("ServiceAccount", "theirs", "")), stays},
		{"with the release's record", release.withOthers(secretOf("app")), "delete"},
		{"with another release's record", release.withOthers(secretOf("other")), stays},
		{"with a dependent of a deleted object", release.withOthers(ownedBy("{uid: ConfigMap shop/a}")), "delete"},
		{"with a dependent that has a second owner", release.withOthers(ownedBy("{uid: ConfigMap shop/a}, {uid: theirs}")), stays},
		{"with an object that the release keeps",
			uninstall(object("Namespace", "shop", ""), kept(object("ConfigMap", "a", ""))), "delete warning[object-kept] warning[namespace-kept]"},
	})
}
