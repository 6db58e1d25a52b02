package planner

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// deleteHook is a Job or Pod that a delete runs as a hook, with the permissions that it has by then.
type deleteHook struct {
	*topology.Workload
	// isPre is set for a pre-delete hook, which runs while the controller does.
	isPre bool
}

// checkDeleteHooks protects custom resources from a chart's own uninstaller. A storage operator's pre-delete hook may
// delete every custom resource of its kinds, and the disks behind them, although the user has asked to keep or orphan them.
//
// A hook that is there to do so refuses the run. Many others only share the operator's ServiceAccount, so they get a backup and a warning.
func checkDeleteHooks(d *model.Decisions) {
	for _, hook := range deleteHooks(d) {
		var doomed, atRisk []catalog.Object
		for _, kind := range d.Removal.ByKind {
			if !kind.Provided {
				continue
			}
			clears := hook.clears(kind.Kind)
			for _, object := range kind.Objects {
				isDeleted := d.Removal.Deleted.Has(object.GetUID())
				awaitsOrphaning := hook.isPre && d.Orphans()
				switch {
				case !hook.mayDelete(object):
				case isDeleted && !awaitsOrphaning:
					if clears && hook.isPre {
						d.Removal.HookUninstalls = true
					}
				case clears:
					doomed = append(doomed, object)
				default:
					atRisk = append(atRisk, object)
				}
			}
		}
		d.Removal.ExposedToHooks = slices.Concat(d.Removal.ExposedToHooks, atRisk)
		reportHookTargets(d, hook, doomed, atRisk)
	}
}

func reportHookTargets(d *model.Decisions, hook deleteHook, doomed, atRisk []catalog.Object) {
	skip := remedy.Set("To be sure that they and what they made stay, skip the hooks", remedy.NoHooks, "")
	finding := func(severity plan.Severity, c plan.Code, format string, objects []catalog.Object) plan.Finding {
		summary := fmt.Sprintf(format, tally.Of(len(objects), "custom resource"))
		return tally.About(plan.Finding{Severity: severity, Code: c, Ref: hook.Ref, Summary: summary}, catalog.Refs(objects))
	}
	if len(atRisk) > 0 {
		f := finding(plan.Warning, code.AtRisk, "this hook is allowed to delete %s that the run would keep or orphan", atRisk)
		report(d, remedy.Offer(f, remedy.Do("They are backed up first"), skip))
	}
	if len(doomed) > 0 {
		remedies := []plan.Remedy{skip}
		if d.Instances != model.DeleteInstances {
			remedies = append(remedies, remedy.Set("Or let them be deleted, after a backup", remedy.Instances, string(model.DeleteInstances)))
		}
		f := finding(plan.Error, code.ForeignInstances, "this hook looks as if it deletes %s that the run would keep or orphan", doomed)
		report(d, remedy.Offer(f, remedies...))
	}
}

// deleteHooks returns the workloads among the hooks of a delete. The release's own roles are gone when a post-delete hook runs.
func deleteHooks(d *model.Decisions) (hooks []deleteHook) {
	for _, phase := range []string{"pre-delete", "post-delete"} {
		isPre := phase == "pre-delete"
		runsInPhase := func(item *model.Item) bool { return item.Action != plan.None && item.HookAt(phase) != nil }
		isPast := isPre && pastPreDelete(d)
		if !d.Uninstalls || isPast || !slices.ContainsFunc(d.Items, runsInPhase) {
			continue
		}
		var objects []*unstructured.Unstructured
		if isPre {
			objects = objectsBefore(d)
		}
		for _, item := range d.Items {
			if runsInPhase(item) {
				objects = append(objects, item.HookAt(phase).Unstructured)
			}
		}
		for _, workload := range topology.New(objects).Workloads {
			if runsInPhase(d.ByRef[workload.Ref]) {
				hooks = append(hooks, deleteHook{Workload: workload, isPre: isPre})
			}
		}
	}
	return hooks
}

func (h deleteHook) mayDelete(object catalog.Object) bool {
	return h.MayDelete(object.Kind.Resource().GroupResource(), object.GetNamespace()) || h.MayDeleteCRDs()
}

// clears reports whether a hook's command says that it removes all the custom resources of a kind,
// as "manager uninstall", "kubectl delete widgets --all" and "kubectl delete crd widgets.example.com" do.
func (h deleteHook) clears(kind catalog.Kind) bool {
	return slices.ContainsFunc(h.Containers(), func(c corev1.Container) bool {
		arguments := slices.Concat(c.Command, c.Args)
		if slices.Contains(arguments, "uninstall") || slices.Contains(arguments, "--uninstall") {
			return true
		}
		commands := splitAt(strings.ToLower(strings.Join(arguments, " ")), "\n;|&")
		return slices.ContainsFunc(commands, func(command string) bool { return deletesAll(command, kind) })
	})
}

func deletesAll(command string, kind catalog.Kind) bool {
	words := sets.New(splitAt(command, " \t,/'\"")...)
	namesKind := words.HasAny(kind.CRDName(), kind.Resource().Resource, strings.ToLower(kind.Kind))
	takesAll := words.HasAny("--all", "crd", "crds", "customresourcedefinition", "customresourcedefinitions")
	return words.Has("delete") && namesKind && takesAll
}

func splitAt(text, separators string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(separators, r) })
}
