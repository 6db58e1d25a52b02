package schema

import (
	"slices"

	"dunnage.dev/dunnage/internal/crd/fence"
)

// Losses returns the places where a write to a custom resource under from can store a value that to drops. It leaves out
// the status, which a controller writes again, and whatever from drops already.
func Losses(from, to CRD) []fence.Loss {
	c := newCourse(from, to, false)
	var losses []fence.Loss
	for _, written := range versionsWhere(c.from, serves) {
		search := lossSearch{version: written}
		for i := range c.to.Spec.Versions {
			sieve := c.to.Spec.Versions[i].Name
			if keepers := c.keepersBefore(written, sieve); keepers != nil {
				search.compare(keepers, rootOf(c.to, sieve), nil)
			}
		}
		losses = append(losses, search.found...)
	}
	return losses
}

// keepersBefore returns the schemas that must all keep a field today, for it to be the change's doing that the version
// sieve drops it from what was written through another. It returns nil if sieve never prunes such a custom resource.
func (c course) keepersBefore(written, sieve string) []node {
	keepers := []node{rootOf(c.from, written)}
	storage := storageOf(c.from)
	staysStored := sieve == storage && !c.rewrites
	if hasWebhook(c.from) {
		// Only the webhook knows what becomes of a field in another version. The one of the same path is the best guess.
		prunes := sieve == written || sieve == c.storage || staysStored
		switch {
		case prunes && versionOf(c.from, sieve) != nil:
			return append(keepers, rootOf(c.from, sieve))
		case prunes && !hasWebhook(c.to):
			return append(keepers, rootOf(c.from, storage))
		}
		return nil
	}
	keepers = append(keepers, rootOf(c.from, storage))
	switch {
	case sieve == written, staysStored:
		return keepers
	case hasWebhook(c.to):
		return nil
	case sieve == c.storage:
		return keepers
	case sieve == c.preferred && sieve == preferredOf(c.from):
		return append(keepers, rootOf(c.from, sieve))
	case sieve == c.preferred:
		return keepers
	}
	return nil
}

// lossSearch gathers the losses of writes through one version.
type lossSearch struct {
	version string
	found   []fence.Loss
}

// compare finds what all the keepers keep and the sieve drops, at a path and below it.
func (s *lossSearch) compare(keepers []node, sieve node, path []fence.Step) {
	switch {
	case !allAre(keepers, node.exists), sieve.unpruned:
		return
	case !sieve.exists():
		s.add(fence.Loss{Path: path})
		return
	}
	descend := func(step fence.Step, to func(node) node) {
		below := make([]node, len(keepers))
		for i, keeper := range keepers {
			below[i] = to(keeper)
		}
		s.compare(below, to(sieve), append(slices.Clip(path), step))
	}
	if allAre(keepers, func(n node) bool { return n.canBe("object") }) {
		names := namesIn(append(slices.Clip(keepers), sieve))
		for _, name := range names {
			if !sieve.resource || name != "status" {
				descend(fence.Step{Field: name}, func(n node) node { return n.field(name) })
			}
		}
		if sieve.others().exists() {
			descend(fence.Step{Values: true}, node.others)
		} else if allAre(keepers, func(n node) bool { return n.others().exists() }) {
			s.add(fence.Loss{Path: path, Unknown: true, Known: names})
		}
	}
	if sieve.Items != nil && allAre(keepers, func(n node) bool { return n.canBe("array") }) {
		descend(fence.Step{Items: true}, node.items)
	}
}

func (s *lossSearch) add(loss fence.Loss) {
	loss.Version = s.version
	isSame := func(other fence.Loss) bool {
		return other.Unknown == loss.Unknown && slices.Equal(other.Path, loss.Path) && slices.Equal(other.Known, loss.Known)
	}
	if !slices.ContainsFunc(s.found, isSame) {
		s.found = append(s.found, loss)
	}
}

func allAre(nodes []node, holds func(node) bool) bool {
	return !slices.ContainsFunc(nodes, func(n node) bool { return !holds(n) })
}

// namesIn returns, in order, the fields that any of the nodes treats by name.
func namesIn(nodes []node) []string {
	var names []string
	for _, n := range nodes {
		for name := range n.Properties {
			names = append(names, name)
		}
		if n.isMeta("kind") {
			names = append(names, "apiVersion", "kind", "metadata")
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
