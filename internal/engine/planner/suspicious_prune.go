package planner

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/inputs"
	"dunnage.dev/dunnage/plan"
)

// checkSuspiciousPrune refuses a prune that looks like a mistake in the command.
// A rollback and a delete name their goal, so only an upgrade is checked.
func checkSuspiciousPrune(d *model.Decisions) {
	if !d.AppliesSource || !d.Record.Installed() {
		return
	}
	good := d.Record.LastGood(d.Record.Next())
	if good == nil {
		return // A damaged record has lost its revisions, and the run that repairs it prunes nothing.
	}
	p := pruneOf(d, good.Number)
	if len(p.pruned) == 0 {
		return
	}
	signs := p.signsOfMistake(inputs.Compare(inputs.Of(good.Sources), d.Bundle))
	if len(signs) == 0 {
		return
	}
	f := plan.Finding{
		Severity: plan.Error, Code: code.SuspiciousPrune, Details: tally.First(signs),
		Summary: fmt.Sprintf("the upgrade prunes %s of %d, and that looks like a mistake", tally.Of(len(p.pruned), "object"), len(p.all)),
	}
	f = remedy.Offer(f, remedy.Do("Check the sources and values files"), remedy.PermitNamed("If it is intended", f.Code, d.Release.Name))
	if d.Allows(code.SuspiciousPrune, bundle.Ref{Kind: "Release", Namespace: d.Release.Namespace, Name: d.Release.Name}) {
		f = remedy.Accepted(f)
	}
	report(d, tally.About(f, p.pruned))
}

// prune has the objects of the last revision that succeeded, and those of them that the run deletes with no new object in their place.
type prune struct{ all, pruned []bundle.Ref }

func pruneOf(d *model.Decisions, lastGood int) (p prune) {
	successors := map[bundle.Ref]int{}
	for _, item := range d.Items {
		isNew := item.Entry == nil || item.Entry.Since > lastGood
		if isNew && item.Desired != nil && !item.IsHook() {
			successors[seriesOf(item.Ref)]++
		}
	}
	for _, item := range d.Items {
		if item.Entry == nil || item.Entry.Hook || item.Entry.Since > lastGood || item == d.ReleaseNamespace() {
			continue
		}
		p.all = append(p.all, item.Ref)
		deleted := item.Action == plan.Delete || item.Action == plan.Orphan
		if !item.Leaving() || !deleted {
			continue
		}
		if series := seriesOf(item.Ref); successors[series] > 0 {
			successors[series]-- // It is only renamed.
		} else {
			p.pruned = append(p.pruned, item.Ref)
		}
	}
	return p
}

// serialSuffix matches a number, a version, a hexadecimal hash, or the hash that kustomize appends.
var serialSuffix = regexp.MustCompile(`^(v?\d[\d.]*|\d[\da-f]*|[\da-f]{5,}|[24-9bcdfghkmt]{10})$`)

// seriesOf takes the suffix off the name of an object that tools rename at each change, such as "settings-5f7c9b".
// "shop-sqlite" is no successor of "shop-postgres". Only a Job, which contains no data, may have any suffix.
func seriesOf(ref bundle.Ref) bundle.Ref {
	dash := strings.LastIndex(ref.Name, "-")
	isSerial := meta.Is(ref, "", "ConfigMap", "Secret") && serialSuffix.MatchString(ref.Name[dash+1:])
	renamedOnChange := isSerial || meta.Is(ref, "batch", "Job")
	if renamedOnChange && dash > 0 {
		ref.Name = ref.Name[:dash+1]
	}
	return ref
}

// signsOfMistake returns a line for each reason to doubt the prune.
func (p prune) signsOfMistake(gaps inputs.Gaps) (signs []string) {
	for _, name := range gaps.MissingFiles {
		signs = append(signs, fmt.Sprintf("the last run had the values file %s, and this run does not", name))
	}
	for _, name := range gaps.MissingPatches {
		signs = append(signs, fmt.Sprintf("the last run was patched by %s, and this run is not", name))
	}
	for _, name := range gaps.EmptyFiles {
		signs = append(signs, fmt.Sprintf("the values file %s has become empty", name))
	}
	// A file may be renamed and edited at once, so these signs do not count against one object without data.
	several, prunesData := len(p.pruned) > 1, slices.ContainsFunc(p.pruned, mayContainData)
	if prunesData && gaps.MissingFlags > 0 {
		values := tally.Of(gaps.MissingFlags, "value")
		signs = append(signs, fmt.Sprintf("the last run set %s on the command line, and this run does not", values))
	}
	if several || prunesData {
		for _, name := range gaps.EmptyManifests {
			signs = append(signs, fmt.Sprintf("the file %s has become empty", name))
		}
		for _, name := range gaps.ReplacedFiles {
			signs = append(signs, fmt.Sprintf("the last run had the values file %s, and this run has other values in its place", name))
		}
	}
	// Leaving out a file is the ordinary way to drop the one object in it. That holds for a
	// custom resource too: the gate backs it up, and refuses the loss of a volume that it owns.
	prunesBuiltInData := prunesData && !meta.IsCustomResource(p.pruned[0])
	if several || prunesBuiltInData {
		for _, name := range gaps.MissingSources {
			signs = append(signs, fmt.Sprintf("the last run had the source %s, and this run does not", name))
		}
	}
	switch {
	case several && 2*len(p.pruned) > len(p.all):
		signs = append(signs, "most of the release would be deleted")
	case several && countNonCRDs(p.pruned) == countNonCRDs(p.all) && countNonCRDs(p.all) > 1:
		signs = append(signs, "nothing but CRDs would be left of the release")
	}
	return signs
}

func mayContainData(ref bundle.Ref) bool {
	return meta.ContainsData(ref) || meta.IsCustomResource(ref) || meta.IsSecret(ref) || meta.Is(ref, "apps", "StatefulSet")
}

func countNonCRDs(refs []bundle.Ref) int {
	return len(slices.DeleteFunc(slices.Clone(refs), meta.IsCRD))
}
