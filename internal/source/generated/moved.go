package generated

import (
	"bytes"
	"encoding/json"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
)

// matchMoved keeps a result of the last run whose key or Secret has been renamed, or whose surroundings have all changed.
// In a loop the item must be the same: the password of a tenant who has left is not for the one who comes.
func (m *matcher) matchMoved(a *attempt, uses []use) *attempt {
	changes, taken := Results{}, a.taken()
	for _, u := range uses {
		if a.settled.Has(u.call.Key) || len(u.fields) == 0 || m.shouldRegenerate(u.fields...) || !m.isTraceable(a, u) {
			continue
		}
		result := m.fromSamePlace(a, u.call)
		if result == nil {
			result = m.onlyLeftover(a, u, uses)
		}
		if result == nil || taken.Has(textOf(result)) {
			continue
		}
		if kindOf(u.call.Func) != certificate || m.stillServes(textOf(result), a.results[u.call.Key]) {
			changes[u.call.Key] = result
			taken.Insert(textOf(result))
		}
	}
	if len(changes) == 0 {
		return nil
	}
	return m.renderWith(a, changes)
}

// isTraceable reports whether a call can be told from the others that its place in a template makes.
func (m *matcher) isTraceable(a *attempt, u use) bool {
	c := u.call
	if !m.knowsPlace(c) {
		isOnlyCall := !c.Repeated && a.results[c.NextKey] == nil && m.Last.Results[c.NextKey] == nil
		return isOnlyCall && c.Place.Items == ""
	}
	// Among the items of one file, an unnamed item that is edited cannot be told from one that is replaced.
	return !c.Place.Unnamed || !slices.ContainsFunc(u.fields, func(f Field) bool { return m.old(f) != "" })
}

func (m *matcher) knowsPlace(c Call) bool { return c.Place.Site != "" && len(m.Last.Places) > 0 }

// fromSamePlace returns the result of the very same call in the last run, as when fullnameOverride renames its Secret.
func (m *matcher) fromSamePlace(a *attempt, c Call) json.RawMessage {
	if !m.knowsPlace(c) {
		return m.Last.Results[c.Key]
	}
	if kindOf(c.Func) == salted {
		if m.Last.Places[c.Key] == c.Place {
			return m.Last.Results[c.Key] // The key says that the hashed text is the same.
		}
		return nil
	}
	for _, result := range m.candidates(a, c) {
		// In other templates, another call may be in the same place by chance.
		isAlike := !m.TemplatesChanged || sameShape(textOf(result), textOf(a.results[c.Key]))
		if isAlike && m.lastPlace(result) == c.Place {
			return result
		}
	}
	return nil
}

// leftover is a result of the last run that no call has now, and a field that showed it.
type leftover struct {
	result json.RawMessage
	field  Field
}

// leftovers returns those that may be a call's old result. Each has the same shape as the new result, is for the same
// item of any loop, and was in one of the call's fields, or in a field that is gone and shares a name with one of them.
// Only a change of the templates can rename a field and give it another call.
func (m *matcher) leftovers(a *attempt, u use) (found []leftover) {
	if kindOf(u.call.Func) == salted {
		return nil
	}
	related := slices.DeleteFunc(slices.SortedFunc(maps.Keys(m.lastFields), Field.compare), func(was Field) bool {
		_, stays := a.fields[was]
		sharesName := slices.ContainsFunc(u.fields, func(f Field) bool { return f.Secret == was.Secret || f.Key == was.Key })
		mayBeRenamed := m.TemplatesChanged && sharesName && !stays
		return !mayBeRenamed && !slices.Contains(u.fields, was)
	})
	if len(related) == 0 {
		return nil
	}
	fresh := a.results[u.call.Key]
	for _, result := range m.candidates(a, u.call) {
		i := slices.IndexFunc(related, func(was Field) bool { return shows(m.lastFields[was], u.call, result) })
		usable := kindOf(u.call.Func) != certificate || m.stillServes(textOf(result), fresh)
		isSameItem := m.lastPlace(result).Items == u.call.Place.Items
		if i >= 0 && usable && isSameItem && sameShape(textOf(result), textOf(fresh)) {
			found = append(found, leftover{result, related[i]})
		}
	}
	return found
}

// onlyLeftover returns a call's leftover if the call has just one, no other open call could take it,
// and both belong to one Secret or to one template file.
func (m *matcher) onlyLeftover(a *attempt, u use, uses []use) json.RawMessage {
	leftovers := m.leftovers(a, u)
	if len(leftovers) != 1 {
		return nil
	}
	o := leftovers[0]
	for _, other := range uses {
		competes := slices.ContainsFunc(m.leftovers(a, other), func(theirs leftover) bool { return bytes.Equal(theirs.result, o.result) })
		if competes && other.call.Key != u.call.Key && !a.settled.Has(other.call.Key) {
			return nil
		}
	}
	for _, object := range a.Objects {
		ref := m.withNamespace(object.Ref())
		isUsed := slices.ContainsFunc(u.fields, func(f Field) bool { return f.Secret == ref })
		samePlace := ref == o.field.Secret || templateOf(object) == templateOf(m.last[o.field.Secret])
		if isUsed && samePlace {
			return o.result
		}
	}
	return nil
}

// subchartOrTop matches a template's path within its own chart, with the name of a subchart.
var subchartOrTop = regexp.MustCompile(`(/charts/[^/]+)?/templates/[^?]*`)

func templateOf(o bundle.Object) string {
	return subchartOrTop.FindString(filepath.ToSlash(o.Origin.File))
}

// isPrimary is false for a hash or a signed certificate, which can be made again from its arguments with no loss.
func isPrimary(c Call) bool {
	return kindOf(c.Func) == randomText || kindOf(c.Func) == privateKey || strings.HasPrefix(c.Func, "genCA")
}

// lost returns the fields in which a call that is still open would replace a generated value.
func (m *matcher) lost(a *attempt, u use) []Field {
	if a.settled.Has(u.call.Key) || !isPrimary(u.call) || m.shouldRegenerate(u.fields...) {
		return nil
	}
	if len(m.leftovers(a, u)) > 0 {
		return u.fields
	}
	return slices.DeleteFunc(slices.Clone(u.fields), func(f Field) bool { return !m.replaces(a, u, f) })
}

// minSecretWord is the length from which a word that leaves a configuration file may be a password, and not a setting.
const minSecretWord = 16

// replaces is false if a result only adds to a value, as a new password in a configuration file does.
func (m *matcher) replaces(a *attempt, u use, f Field) bool {
	old, now := m.old(f), a.fields[f]
	if old == "" || old == now || m.isNewItem(u.call, old) {
		return false
	}
	s := u.spanIn(a, f)
	generated := now[s.start:s.end]
	if len(generated) >= minVisible && strings.Contains(old, generated) {
		return false // The result only feeds a call whose old result is kept, as in "randAlpha 8 | shuffle".
	}
	leaves := func(text string) bool {
		_, was := findText(old, text)
		_, is := findText(now, text)
		return was && !is
	}
	if slices.ContainsFunc(m.recordedTexts(a.taken()), leaves) {
		return true
	}
	missing := missingWords(old, now)
	if word.FindString(generated) != generated {
		// A result with punctuation falls into words of any length.
		return len(missing) > 0 || !strings.Contains(now, "\n")
	}
	isWhole := len(generated) == len(now)
	return isWhole || slices.ContainsFunc(missing, func(w string) bool { return len(w) >= min(len(generated), minSecretWord) })
}
