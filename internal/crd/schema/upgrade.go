package schema

import (
	"fmt"
	"slices"
)

// Gap is something that the stored objects cannot show beforehand.
type Gap struct {
	Version       string
	Summary, Hint string
}

// upgrade is the way that stored objects take from one CRD to another, newer or older. The server does
// not say which version an object is stored in, and the two conversion
// strategies decide what can be learnt all the same:
//
//   - None to None. An object has one shape. It is put together from as many
//     versions as it takes to see every field, and the new schemas prune it.
//   - None to Webhook. Likewise, but only the version that it is stored in prunes
//     it. What the other versions will show is up to a webhook that does not run yet.
//   - Webhook to Webhook. Each version is read, and pruned by its own new schema.
//   - Webhook to None. If the webhook knows the new storage version, objects are
//     rewritten in it first, and that is their one shape. If not, each keeps the
//     shape that it is stored in, which may be that of any stored version.
type upgrade struct {
	from, to CRD
	// storage is the storage version of to.
	storage string
	// preferred is the version of to that a client gets if it names none.
	preferred string
	// stored are the versions that objects may be stored in now.
	stored []string
	// rewrites says that every object is rewritten in storage before a schema narrows.
	rewrites bool
}

func newUpgrade(from, to CRD, rewrites bool) upgrade {
	u := upgrade{from: defaulted(from), to: defaulted(to), storage: storageOf(to), preferred: preferredOf(to)}
	u.stored = versionsWhere(u.from, stores)
	webhookGoes := hasWebhook(from) && !hasWebhook(to)
	becomesUnreadable := func(name string) bool {
		losesConversion := webhookGoes && name != u.storage
		return versionOf(to, name) == nil || losesConversion
	}
	u.rewrites = rewrites || slices.ContainsFunc(u.stored, becomesUnreadable)
	return u
}

// Rewrites reports whether the stored objects must be rewritten in to's storage
// version before a bridge gives way to to. That is so if a stored version goes,
// or the webhook that converts it. It is also so if, with no webhook, an object
// that is still stored in an old version could have a field that only the new
// storage version will keep.
func Rewrites(from, to CRD) bool {
	u := newUpgrade(from, to, false)
	if u.rewrites || hasWebhook(to) {
		return u.rewrites
	}
	return slices.ContainsFunc(u.stored, func(name string) bool {
		old := rootOf(to, name)
		if keeps(old, rootOf(to, u.storage)) {
			return false
		}
		return u.movesStorage() || !keeps(old, rootOf(from, name))
	})
}

func versionsWhere(crd CRD, matches func(CRD, string) bool) []string {
	var names []string
	for i := range crd.Spec.Versions {
		if name := crd.Spec.Versions[i].Name; matches(crd, name) {
			names = append(names, name)
		}
	}
	return names
}

func (u upgrade) movesStorage() bool { return storageOf(u.from) != u.storage }

// convertsFirst reports whether from's webhook brings the objects into the new
// storage version, and then goes.
func (u upgrade) convertsFirst() bool {
	return hasWebhook(u.from) && !hasWebhook(u.to) && versionOf(u.from, u.storage) != nil
}

// exposesStorage reports whether the change is to blame for all that the new
// storage schema prunes, even if today's would do the same on the next write.
func (u upgrade) exposesStorage() bool {
	stopsBeingServed := func(name string) bool { return serves(u.from, name) && !serves(u.to, name) }
	return u.rewrites || u.movesStorage() || slices.ContainsFunc(u.stored, stopsBeingServed)
}

// shows reports whether, with no webhook, reading through one version of from
// gives all that is stored in another.
func (u upgrade) shows(reader, stored string) bool {
	if reader == stored {
		return true
	}
	a, b := rootOf(u.from, reader), rootOf(u.from, stored)
	return keeps(a, b) && !rejectsNull(a, b)
}

// shown reports whether any of readers shows all that is stored in a version.
func (u upgrade) shown(readers []string, stored string) bool {
	return slices.ContainsFunc(readers, func(reader string) bool { return u.shows(reader, stored) })
}

// matters reports whether the change can prune or invalidate what a version of from shows,
// where a webhook makes each version's objects differ.
func (u upgrade) matters(name string) bool {
	switch {
	case u.convertsFirst():
		return name == u.storage
	case !hasWebhook(u.to):
		return stores(u.from, name)
	}
	staysStored := stores(u.from, name) && !u.rewrites
	staysInUse := name == u.storage || serves(u.to, name) || staysStored
	return staysInUse && versionOf(u.to, name) != nil && (Diff{Changes: compareVersion(u.from, u.to, name)}).Narrows()
}

// reads returns the versions that objects must be read through: at least one,
// unless from serves none.
func (u upgrade) reads() []string {
	served := versionsWhere(u.from, serves)
	if i := slices.Index(served, storageOf(u.from)); i > 0 {
		served[0], served[i] = served[i], served[0] // The storage version is the least likely to need a webhook.
	}
	if hasWebhook(u.from) {
		reads := slices.DeleteFunc(slices.Clone(served), func(name string) bool { return !u.matters(name) && !stores(u.from, name) })
		if len(reads) == 0 {
			return served[:min(len(served), 1)]
		}
		return reads
	}
	var reads []string
	for _, stored := range u.stored {
		if u.shown(reads, stored) {
			continue
		}
		i := slices.IndexFunc(served, func(reader string) bool { return u.shows(reader, stored) })
		if i < 0 {
			return served
		}
		reads = append(slices.DeleteFunc(reads, func(reader string) bool { return u.shows(served[i], reader) }), served[i])
	}
	return reads
}

// prunes reports whether the change can take a field from an object that is
// stored, or converted, in a version of from.
func (u upgrade) prunes(name string) bool {
	old := rootOf(u.from, name)
	if versionOf(u.to, name) != nil && !keeps(rootOf(u.to, name), old) {
		return true
	}
	if hasWebhook(u.to) || u.convertsFirst() {
		return false
	}
	next := rootOf(u.to, u.storage)
	if keeps(next, old) {
		return false
	}
	return u.exposesStorage() || !keeps(next, rootOf(u.from, u.storage))
}

// hides reports whether the change can prune or invalidate something in a version that is not served, and that no other shows.
func (u upgrade) hides(name string) bool {
	if hasWebhook(u.from) {
		mayBeStored := stores(u.from, name) || name == u.storage
		return mayBeStored && u.matters(name)
	}
	served := versionsWhere(u.from, serves)
	if !stores(u.from, name) || u.shown(served, name) {
		return false
	}
	return len(served) == 0 || u.prunes(name)
}

func (u upgrade) gaps() []Gap {
	var gaps []Gap
	for _, name := range versionsWhere(u.from, func(crd CRD, name string) bool { return !serves(crd, name) }) {
		if u.hides(name) {
			gaps = append(gaps, Gap{
				Version: name,
				Summary: fmt.Sprintf("version %s is not served, so what objects contain in it cannot be seen", name),
				Hint:    fmt.Sprintf("Serve %s first, to have them checked", name),
			})
		}
	}
	converted := slices.ContainsFunc(u.stored, func(name string) bool { return name != u.storage })
	conversionIsNew := !hasWebhook(u.from) || versionOf(u.from, u.storage) == nil
	if hasWebhook(u.to) && converted && conversionIsNew {
		gaps = append(gaps, Gap{
			Version: u.storage,
			Summary: fmt.Sprintf("what objects contain in %s is up to a conversion webhook that does not run yet", u.storage),
			Hint:    "To see what it makes of them beforehand, use dunnage rehearse --from with --pull or --run",
		})
	}
	return gaps
}
