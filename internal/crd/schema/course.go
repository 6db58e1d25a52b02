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

// course is the way that objects take from one CRD to another. The server does
// not say which version an object is stored in, and the two conversion
// strategies decide what can be learnt all the same:
//
//   - None to None. An object has one shape. It is put together from as many
//     versions as it takes to see every field, and the new schemas sift it.
//   - None to Webhook. Likewise, but only the version that it is stored in sifts
//     it. What the others will hold is up to a webhook that does not run yet.
//   - Webhook to Webhook. Each version is read, and sifted by its own new schema.
//   - Webhook to None. If the webhook knows the new storage version, objects are
//     rewritten in it first, and that is their one shape. If not, each keeps the
//     shape that it is stored in, which may be that of any stored version.
type course struct {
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

func newCourse(from, to CRD, rewrites bool) course {
	c := course{from: defaulted(from), to: defaulted(to), storage: storageOf(to), preferred: preferredOf(to)}
	c.stored = versionsWhere(c.from, stores)
	c.rewrites = rewrites || slices.ContainsFunc(c.stored, func(name string) bool {
		return versionOf(to, name) == nil || name != c.storage && hasWebhook(from) && !hasWebhook(to)
	})
	return c
}

// Rewrites reports whether the stored objects must be rewritten in to's storage
// version before a bridge gives way to to. That is so if a stored version goes,
// or the webhook that converts it. It is also so if, with no webhook, an object
// that is still stored in an old version could hold a field that only the new
// storage version will keep.
func Rewrites(from, to CRD) bool {
	c := newCourse(from, to, false)
	return c.rewrites || !hasWebhook(to) && slices.ContainsFunc(c.stored, func(name string) bool {
		old := rootOf(to, name)
		return !keeps(old, rootOf(to, c.storage)) && (c.movesStorage() || !keeps(old, rootOf(from, name)))
	})
}

func versionsWhere(crd CRD, holds func(CRD, string) bool) []string {
	var names []string
	for i := range crd.Spec.Versions {
		if name := crd.Spec.Versions[i].Name; holds(crd, name) {
			names = append(names, name)
		}
	}
	return names
}

func (c course) movesStorage() bool { return storageOf(c.from) != c.storage }

// convertsFirst reports whether from's webhook brings the objects into the new
// storage version, and then goes.
func (c course) convertsFirst() bool {
	return hasWebhook(c.from) && !hasWebhook(c.to) && versionOf(c.from, c.storage) != nil
}

// exposesStorage reports whether the change is to blame for all that the new
// storage schema prunes, even if today's would do the same on the next write.
func (c course) exposesStorage() bool {
	return c.rewrites || c.movesStorage() ||
		slices.ContainsFunc(c.stored, func(name string) bool { return serves(c.from, name) && !serves(c.to, name) })
}

// shows reports whether, with no webhook, reading through one version of from
// gives all that another holds.
func (c course) shows(reader, held string) bool {
	a, b := rootOf(c.from, reader), rootOf(c.from, held)
	return reader == held || keeps(a, b) && !rejectsNull(a, b)
}

// shown reports whether any of readers shows all that a version holds.
func (c course) shown(readers []string, held string) bool {
	return slices.ContainsFunc(readers, func(reader string) bool { return c.shows(reader, held) })
}

// matters reports whether the change can hurt what a version of from shows,
// where a webhook makes each version's objects differ.
func (c course) matters(name string) bool {
	switch {
	case c.convertsFirst():
		return name == c.storage
	case !hasWebhook(c.to):
		return stores(c.from, name)
	}
	return (name == c.storage || serves(c.to, name) || stores(c.from, name) && !c.rewrites) &&
		versionOf(c.to, name) != nil && (Diff{Changes: compareVersion(c.from, c.to, name)}).Narrows()
}

// reads returns the versions that objects must be read through: at least one,
// unless from serves none.
func (c course) reads() []string {
	served := versionsWhere(c.from, serves)
	if i := slices.Index(served, storageOf(c.from)); i > 0 {
		served[0], served[i] = served[i], served[0] // It is the least likely to need a webhook.
	}
	if hasWebhook(c.from) {
		reads := slices.DeleteFunc(slices.Clone(served), func(name string) bool { return !c.matters(name) && !stores(c.from, name) })
		if len(reads) == 0 {
			return served[:min(len(served), 1)]
		}
		return reads
	}
	var reads []string
	for _, held := range c.stored {
		if c.shown(reads, held) {
			continue
		}
		i := slices.IndexFunc(served, func(reader string) bool { return c.shows(reader, held) })
		if i < 0 {
			return served
		}
		reads = append(slices.DeleteFunc(reads, func(reader string) bool { return c.shows(served[i], reader) }), served[i])
	}
	return reads
}

// prunes reports whether the change can take a field from an object that is
// stored, or converted, in a version of from.
func (c course) prunes(name string) bool {
	held := rootOf(c.from, name)
	if versionOf(c.to, name) != nil && !keeps(rootOf(c.to, name), held) {
		return true
	}
	if hasWebhook(c.to) || c.convertsFirst() {
		return false
	}
	next := rootOf(c.to, c.storage)
	return !keeps(next, held) && (c.exposesStorage() || !keeps(next, rootOf(c.from, c.storage)))
}

func (c course) gaps() []Gap {
	var gaps []Gap
	served := versionsWhere(c.from, serves)
	for _, name := range versionsWhere(c.from, func(crd CRD, name string) bool { return !serves(crd, name) }) {
		hidden := stores(c.from, name) && !c.shown(served, name) && (len(served) == 0 || c.prunes(name))
		if hasWebhook(c.from) {
			hidden = (stores(c.from, name) || name == c.storage) && c.matters(name)
		}
		if hidden {
			gaps = append(gaps, Gap{
				Version: name,
				Summary: fmt.Sprintf("version %s is not served, so what objects hold in it cannot be seen", name),
				Hint:    fmt.Sprintf("Serve %s first, to have them checked", name),
			})
		}
	}
	converted := slices.ContainsFunc(c.stored, func(name string) bool { return name != c.storage })
	if hasWebhook(c.to) && converted && (!hasWebhook(c.from) || versionOf(c.from, c.storage) == nil) {
		gaps = append(gaps, Gap{
			Version: c.storage,
			Summary: fmt.Sprintf("what objects hold in %s is up to a conversion webhook that does not run yet", c.storage),
			Hint:    "To see what it makes of them beforehand, use dunnage rehearse --from with --run",
		})
	}
	return gaps
}
