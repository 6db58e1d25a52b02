package generated

import (
	"cmp"
	"maps"
	"slices"

	"dunnage.dev/dunnage/bundle"
)

// Revision is what is needed of a revision before the last.
type Revision struct {
	Secrets []bundle.Object
	// Caches has the cache of each of the revision's charts.
	Caches []Cache
}

// recall looks in the cluster and in earlier revisions for the fields of open calls that the last run lacked, and reports
// whether it has found a value. A field comes back after a rollback, or when a feature is switched on again,
// and a volume may still need its old value.
func (m *matcher) recall(a *attempt, uses []use) (found bool) {
	for _, u := range uses {
		if a.settled.Has(u.call.Key) || m.shouldRegenerate(u.fields...) {
			continue
		}
		for _, f := range u.fields {
			if m.lastFields[f] != "" || m.recalled[f] != "" {
				continue
			}
			earlier, revision := m.earlierValue(f)
			value := cmp.Or(m.liveValue(f), earlier)
			// A value that another call has now was renamed, and its old name is free for a new one.
			isRenamed := a.taken().Has(value)
			addsInformation := value != m.old(f) || earlier != ""
			if isRenamed || !addsInformation {
				continue
			}
			m.recalled[f], found = value, true
			for _, cache := range revision.Caches {
				m.learn(cache)
			}
		}
	}
	return found
}

// learn makes the results of an earlier revision candidates, for a key that shows only their hash.
func (m *matcher) learn(cache Cache) {
	for _, key := range slices.Sorted(maps.Keys(cache.Results)) {
		m.earlierResults = append(m.earlierResults, cache.Results[key])
	}
	m.placeholders = append(m.placeholders, cache.Placeholders...)
}

func (m *matcher) earlier() []Revision {
	revisions, err := m.Earlier()
	m.err = cmp.Or(m.err, err)
	return revisions
}

// earlierValue returns a field's value in the newest of the earlier revisions that has one, and that revision.
func (m *matcher) earlierValue(f Field) (string, Revision) {
	for _, revision := range m.earlier() {
		if value := m.fieldsOf(revision.Secrets...)[f]; value != "" {
			return value, revision
		}
	}
	return "", Revision{}
}

// matchReturning is for a password that comes back to a configuration file which has stayed. It takes
// the result that an earlier revision generated in the same place of the templates, and showed in that file.
func (m *matcher) matchReturning(a *attempt, uses []use) *attempt {
	changes, taken := Results{}, a.taken()
	for _, u := range uses {
		isText := kindOf(u.call.Func) == randomText && u.call.Place.Site != ""
		if a.settled.Has(u.call.Key) || !isText || m.shouldRegenerate(u.fields...) {
			continue
		}
		for _, f := range a.showing(u.call) {
			if m.old(f) == "" || m.replaces(a, u, f) {
				continue
			}
			text := m.earlierText(u.call, f)
			if text != "" && !taken.Has(text) {
				changes[u.call.Key] = resultOf(u.call, text)
				taken.Insert(text)
				break
			}
		}
	}
	if len(changes) == 0 {
		return nil
	}
	return m.renderWith(a, changes)
}

func (m *matcher) earlierText(c Call, f Field) string {
	for _, revision := range m.earlier() {
		value := m.fieldsOf(revision.Secrets...)[f]
		for _, cache := range revision.Caches {
			for text, place := range cache.placesByText() {
				_, shown := findText(value, text)
				if shown && place == c.Place && resultOf(c, text) != nil {
					return text
				}
			}
		}
	}
	return ""
}
