package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/rbac"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

// fewObjects is the number of deleted objects up to which the summary gives each a line.
const fewObjects = 12

func deletionRows(deletions []plan.Deletion) (rows []row) {
	alike := func(d plan.Deletion) string {
		if len(deletions) <= fewObjects || d.Ref.Name == "" {
			return ""
		}
		return fmt.Sprintf("%q %q %q", d.Action, d.Ref.GroupKind(), d.Notes)
	}
	for _, group := range groupBy(deletions, func(plan.Deletion) int { return 2 }, alike) {
		first := group[0]
		r := row{subject: subject(first.Title, first.Ref)}
		if len(group) > 1 {
			r.subject = several(group, func(d plan.Deletion) bundle.Ref { return d.Ref })
		}
		var facts []string
		switch first.Action {
		case plan.Delete:
		case plan.Orphan:
			facts = append(facts, tally.Of(first.Count, "object"))
		case plan.Recreate:
			facts = append(facts, "and is created again")
		default:
			facts = append(facts, "stays")
		}
		takes := allTaken(group)
		if len(takes) > 0 {
			facts = append(facts, "also deletes "+kindCounts(takes))
		}
		r.fact = red.of(strings.Join(append(facts, first.Notes...), "; "))
		holdsData := func(k plan.KindCount) bool { return mayHoldData(bundle.Ref{Group: k.Group, Kind: k.Kind}) }
		if first.Ref.Name == "" || mayHoldData(first.Ref) || slices.ContainsFunc(takes, holdsData) {
			r.weight = 2
		} else if meta.IsWorkload(first.Ref) {
			r.weight = 1
		}
		rows = append(rows, r)
	}
	return rows
}

func mayHoldData(ref bundle.Ref) bool {
	return meta.ContainsData(ref) || meta.IsSecret(ref) || meta.IsCustomResource(ref)
}

func allTaken(deletions []plan.Deletion) (sums []plan.KindCount) {
	for _, d := range deletions {
		sums = tally.AddKinds(sums, d.Takes)
	}
	return sums
}

// several counts some objects of one kind, and names the first few.
func several[T any](items []T, refOf func(T) bundle.Ref) string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = strings.TrimPrefix(refOf(item).Namespace+"/"+refOf(item).Name, "/")
	}
	return tally.Of(len(items), refOf(items[0]).Kind+" object") + " (" + strings.Join(abridged(names, foldedShown), ", ") + ")"
}

func rewriteRows(rewrites []plan.Rewrite) (rows []row) {
	alike := func(r plan.Rewrite) string {
		if r.Ref.Name == "" || meta.IsCRD(r.Ref) {
			return ""
		}
		return r.Ref.GroupKind().String()
	}
	for _, group := range groupBy(rewrites, func(plan.Rewrite) int { return minFolded }, alike) {
		first := group[0]
		r, count := row{subject: name(first.Ref), weight: 1}, tally.Of(first.Count, "object")
		fields := strings.Join(abridged(first.Fields, minFolded), ", ")
		switch {
		case len(group) > 1:
			r.subject = several(group, func(r plan.Rewrite) bundle.Ref { return r.Ref })
		case first.Action == plan.Narrow:
			r.subject, r.fact, r.weight = first.Ref.Name, red.of(fields+" is lost from "+count), 2
		case first.Action == plan.Repoint:
			r.subject = "the owner references of " + count
		case first.Version != "":
			r.subject, r.fact = first.Ref.Name, yellow.of(count+" to be stored in "+first.Version)
		default:
			r.fact = yellow.of(fields)
		}
		if meta.Is(first.Ref, "", "ConfigMap") {
			r.weight = 0
		}
		rows = append(rows, r)
	}
	return rows
}

func workloadRows(rollouts []plan.Rollout) (rows []row) {
	alike := func(r plan.Rollout) string {
		return fmt.Sprintf("%q %q %q", r.Ref.GroupKind(), rolloutWords(r), imageLines(r))
	}
	for _, group := range groupBy(rollouts, func(plan.Rollout) int { return minFolded }, alike) {
		first := group[0]
		who := name(first.Ref)
		if len(group) > 1 {
			who = "each of " + several(group, func(r plan.Rollout) bundle.Ref { return r.Ref })
		}
		r := row{subject: who + " " + rolloutWords(first)}
		if first.Effect != plan.PodsStart && first.Effect != plan.PodsRun {
			r.weight = 1
		}
		images := imageLines(first)
		if len(images) == 0 {
			rows = append(rows, r)
		}
		for _, image := range images {
			r.fact = yellow.of(image)
			rows = append(rows, r)
		}
	}
	return rows
}

func rolloutWords(r plan.Rollout) string {
	scales := ""
	if r.Replicas != nil {
		scales = "scales from " + cmp.Or(r.Replicas.Before, "1") + " to " + cmp.Or(r.Replicas.After, "1")
	}
	effect := string(r.Effect) + "s"
	switch r.Effect {
	case plan.PodsScale:
		return scales
	case plan.PodsLater:
		effect = "changes its later Pods"
	case plan.PodsByOperator:
		effect = "changes its image"
		if !slices.ContainsFunc(r.Images, func(image plan.Image) bool { return image.Before != "" }) {
			effect = "gets an image"
		}
	}
	return strings.TrimSuffix(effect+" and "+scales, " and ")
}

// imageLines words the images that change or, if none does, those that stay.
func imageLines(r plan.Rollout) []string {
	var changed, same []string
	for _, image := range r.Images {
		switch {
		case image.Before == image.After && strings.Contains(image.After, redact.Hidden):
			changed = append(changed, image.After) // What is hidden may differ.
		case image.Before == image.After:
			same = append(same, image.After+", as before")
		case image.After == "":
			changed = append(changed, "no longer "+image.Before)
		case image.Before == "":
			changed = append(changed, image.After)
		default:
			changed = append(changed, image.Before+" -> "+image.After)
		}
	}
	if len(changed) == 0 && r.Effect != plan.PodsScale {
		changed = same
	}
	slices.Sort(changed)
	return slices.Compact(changed)
}

// maxResources bounds the resources on one line of the summary. A rule with more takes several.
const maxResources = 12

func permissionRows(grants []plan.Grant) (rows []row) {
	for _, grant := range grants {
		for _, holders := range holdersOf(grant) {
			for _, role := range grant.Unread {
				text := "whatever " + name(role) + " allows, whose rules are not all known"
				rows = append(rows, row{holders, yellow.of(text), rbac.Danger(plan.Rule{Risk: plan.RiskSensitive})})
			}
			for _, rule := range grant.Rules {
				rows = append(rows, ruleRows(holders, rule)...)
			}
		}
	}
	return rows
}

func ruleRows(holders string, rule plan.Rule) (rows []row) {
	parts := slices.Collect(slices.Chunk(rule.Resources, maxResources))
	if len(parts) == 0 {
		parts = [][]string{nil}
	}
	for _, rule.Resources = range parts {
		fact := plain.of(rule.String())
		if rule.Risk != "" {
			fact = red.of(rule.String() + " [" + string(rule.Risk) + "]")
		}
		rows = append(rows, row{holders, fact, rbac.Danger(rule)})
	}
	return rows
}

// holdersOf says who gains permissions, where, and through which roles. Very many subjects take several lines.
func holdersOf(grant plan.Grant) (lines []string) {
	names := func(refs []bundle.Ref) []string {
		all := make([]string, len(refs))
		for i, ref := range refs {
			all[i] = name(ref)
		}
		return all
	}
	roles := strings.Join(abridged(names(grant.Roles), foldedShown), ", ")
	if len(grant.Subjects) == 0 {
		return []string{"whoever is bound to " + roles}
	}
	where := ", cluster-wide"
	if grant.Namespace != "" {
		where = ", in namespace " + grant.Namespace
	}
	if grant.Hook {
		where += ", for a hook"
	}
	const perLine = 50
	for subjects := range slices.Chunk(grant.Subjects, perLine) {
		lines = append(lines, strings.Join(names(subjects), ", ")+where+", by "+roles)
	}
	return lines
}

// schemaRows names all that a CRD loses. It names what tightens too if that is little, and otherwise counts it.
func schemaRows(changes []plan.SchemaChange) (rows []row) {
	for _, group := range groupBy(changes, func(plan.SchemaChange) int { return 1 }, func(c plan.SchemaChange) string { return c.CRD }) {
		var tightened []row
		var versions []string
		for _, c := range group {
			switch {
			case c.Removed && c.Field == "":
				rows = append(rows, row{c.CRD, red.of(c.Text), 2})
			case c.Removed:
				rows = append(rows, row{c.CRD, red.of(c.Text), 1})
			default:
				tightened, versions = append(tightened, row{subject: c.CRD, fact: yellow.of(c.Text)}), append(versions, c.Version)
			}
		}
		if len(tightened) > foldedShown {
			slices.Sort(versions)
			named := strings.TrimPrefix(strings.Join(slices.Compact(versions), ", "), ", ")
			text := strings.TrimSuffix(fmt.Sprintf("%d changes tighten it (%s)", len(tightened), named), " ()")
			tightened = []row{{subject: group[0].CRD, fact: yellow.of(text)}}
		}
		rows = append(rows, tightened...)
	}
	return rows
}
