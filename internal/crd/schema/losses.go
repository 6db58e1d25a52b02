package schema

import (
	"slices"

	"dunnage.dev/dunnage/internal/crd/fence"
)

// Losses returns the places where a write to a custom resource under from can store a value that to drops. It leaves out
// the status, which a controller writes again, and whatever from drops already.
func Losses(from, to CRD) []fence.Loss {
	u := newUpgrade(from, to, false)
	var losses []fence.Loss
	for _, written := range versionsWhere(u.from, serves) {
		search := lossSearch{version: written}
		for i := range u.to.Spec.Versions {
			pruner := u.to.Spec.Versions[i].Name
			if keepers := u.keepersBefore(written, pruner); keepers != nil {
				search.compare(keepers, rootOf(u.to, pruner), nil)
			}
		}
		losses = append(losses, search.found...)
	}
	return losses
}

// keepersBefore returns the schemas that a field passes today when it is written through the version named written. If all of
// them keep the field and the new schema of pruner prunes it, the change is the cause of the loss. It returns nil if
// pruner never prunes a custom resource that was written through that version.
func (u upgrade) keepersBefore(written, pruner string) []node {
	keepers := []node{rootOf(u.from, written)}
	storage := storageOf(u.from)
	staysStored := pruner == storage && !u.rewrites
	if hasWebhook(u.from) {
		// Only the webhook knows what becomes of a field in another version. The one of the same path is the best guess.
		prunes := pruner == written || pruner == u.storage || staysStored
		switch {
		case prunes && versionOf(u.from, pruner) != nil:
			return append(keepers, rootOf(u.from, pruner))
		case prunes && !hasWebhook(u.to):
			return append(keepers, rootOf(u.from, storage))
		}
		return nil
	}
	keepers = append(keepers, rootOf(u.from, storage))
	switch {
	case pruner == written, staysStored:
		return keepers
	case hasWebhook(u.to):
		return nil
	case pruner == u.storage:
		return keepers
	case pruner == u.preferred && pruner == preferredOf(u.from):
		return append(keepers, rootOf(u.from, pruner))
	case pruner == u.preferred:
		return keepers
	}
	return nil
}

// lossSearch gathers the losses of writes through one version.
type lossSearch struct {
	version string
	found   []fence.Loss
}

// compare finds what all the keepers keep and the pruner drops, at a path and below it.
func (s *lossSearch) compare(keepers []node, pruner node, path []fence.Step) {
	switch {
	case !allAre(keepers, node.exists), pruner.unpruned:
		return
	case !pruner.exists():
		s.add(fence.Loss{Path: path})
		return
	}
	descend := func(step fence.Step, to func(node) node) {
		below := make([]node, len(keepers))
		for i, keeper := range keepers {
			below[i] = to(keeper)
		}
		s.compare(below, to(pruner), append(slices.Clip(path), step))
	}
	if allAre(keepers, func(n node) bool { return n.canBe("object") }) {
		names := namesIn(append(slices.Clip(keepers), pruner))
		for _, name := range names {
			if !pruner.resource || name != "status" {
				descend(fence.Step{Field: name}, func(n node) node { return n.field(name) })
			}
		}
		if pruner.others().exists() {
			descend(fence.Step{Values: true}, node.others)
		} else if allAre(keepers, func(n node) bool { return n.others().exists() }) {
			s.add(fence.Loss{Path: path, Unknown: true, Known: names})
		}
	}
	if pruner.Items != nil && allAre(keepers, func(n node) bool { return n.canBe("array") }) {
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

func allAre(nodes []node, matches func(node) bool) bool {
	return !slices.ContainsFunc(nodes, func(n node) bool { return !matches(n) })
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
