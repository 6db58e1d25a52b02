package generated

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// use is a call, and the fields that change with its result. A result may be too short to be seen
// in them, or have gone through sha256sum, or be the CA that signed the certificate there.
type use struct {
	call   Call
	fields []Field
	// changed has the values of the fields with another result.
	changed map[Field]string
	// other is the rendering with that result. It is nil if the templates fail.
	other *Rendering
}

// probe finds the uses of calls by rendering with other results. It bisects the calls until it has
// those that change a Secret, and settles the rest, such as a call for a restart annotation.
func (m *matcher) probe(a *attempt, calls []Call) []use {
	if len(calls) == 0 || len(a.fields) == 0 {
		return nil
	}
	changes := Results{}
	for _, c := range calls {
		changes[c.Key] = otherResult(c, a.results[c.Key])
	}
	if m.hasNothingToKeep(a) {
		a.settled.Insert(slices.Collect(maps.Keys(changes))...)
		return nil
	}
	u := use{call: calls[0]}
	other := m.renderWith(a, changes)
	if other == nil { // The chart fails with the other result, so only the fields that show the result are known.
		u.fields, u.changed = a.showing(u.call), a.fields
	} else {
		u.fields = slices.DeleteFunc(slices.Clone(a.order), func(f Field) bool { return other.fields[f] == a.fields[f] })
		u.changed, u.other = other.fields, other.Rendering
	}
	switch {
	case m.err != nil:
		return nil
	case other != nil && len(calls) > 1 && slices.ContainsFunc(u.fields, other.lacks):
		// One of the results is in a Secret's name, and hides what the others do to its values.
	case other != nil && !m.matters(slices.DeleteFunc(slices.Clone(u.fields), other.lacks)):
		a.settled.Insert(slices.Collect(maps.Keys(changes))...)
		return nil
	case len(calls) == 1:
		return []use{u}
	}
	half := len(calls) / 2
	return append(m.probe(a, calls[:half]), m.probe(a, calls[half:])...)
}

// hasNothingToKeep is true for a first install that finds none of its Secrets' keys in the cluster. Any result will do then.
func (m *matcher) hasNothingToKeep(a *attempt) bool {
	isFirst := !m.HasHistory && len(m.LastObjects) == 0 && len(m.Regenerate) == 0
	return isFirst && !slices.ContainsFunc(a.order, func(f Field) bool { return m.old(f) != "" })
}

func (a *attempt) lacks(f Field) bool {
	_, ok := a.fields[f]
	return !ok
}

// matters reports whether there may be an old value to keep, or a request to regenerate, in one of the fields.
func (m *matcher) matters(fields []Field) bool {
	return slices.ContainsFunc(fields, func(f Field) bool { return m.HasHistory || m.shouldRegenerate(f) || m.old(f) != "" })
}

// otherResult returns a result that differs in each letter and digit, or nil where only a new call can give another.
func otherResult(c Call, result json.RawMessage) json.RawMessage {
	switch {
	case kindOf(c.Func) != randomText:
		return nil
	case c.Func == "randInt":
		lowest, _ := strconv.Atoi(string(c.Args[0])) // The template has passed it as an int.
		if string(result) == string(c.Args[0]) {
			return encode(lowest + 1)
		}
		return encode(lowest)
	}
	return encode(strings.Map(func(r rune) rune {
		for _, class := range []string{"abcdefghijklmnopqrstuvwxyza", "ABCDEFGHIJKLMNOPQRSTUVWXYZA", "01234567890"} {
			if i := strings.IndexRune(class, r); i >= 0 {
				return rune(class[i+1])
			}
		}
		return r
	}, textOf(result)))
}

// spanIn returns the part of a field that changes with the result.
func (u use) spanIn(a *attempt, f Field) span {
	now, other := a.fields[f], u.changed[f]
	s := span{call: u.call, end: len(now)}
	if kindOf(u.call.Func) == randomText && now == textOf(a.results[u.call.Key]) {
		return s // Two numbers may begin or end alike.
	}
	for s.start < min(len(now), len(other)) && now[s.start] == other[s.start] {
		s.start++
	}
	for j := len(other); s.end > s.start && j > s.start && now[s.end-1] == other[j-1]; j-- {
		s.end--
	}
	return s
}

// matchProbed uses the old text of a field as the call's result. That is right for a result that is too
// short to be searched for, and for one that has gone through a function such as lower or trunc.
func (m *matcher) matchProbed(a *attempt, uses []use) *attempt {
	spans := m.visibleSpans(a)
	for _, u := range uses {
		if kindOf(u.call.Func) != randomText || len(a.showing(u.call)) > 0 {
			continue
		}
		if m.shouldRegenerate(u.fields...) {
			a.settled.Insert(u.call.Key)
			continue
		}
		for _, f := range u.fields {
			spans[f] = append(spans[f], u.spanIn(a, f))
		}
	}
	return m.takeOldTexts(a, spans)
}

// matchRecorded tries the known old results for each call whose result no field shows, and takes one that brings an old value back.
func (m *matcher) matchRecorded(a *attempt, uses []use) (best *attempt) {
	for _, u := range uses {
		stillOpen := slices.ContainsFunc(a.open(), func(c Call) bool { return c.Key == u.call.Key })
		fields := slices.DeleteFunc(slices.Clone(u.fields), func(f Field) bool { return m.shouldRegenerate(f) || m.old(f) == "" })
		// If a field shows the result and has an old value, align has already failed because the position is ambiguous.
		inDoubt := kindOf(u.call.Func) == randomText && slices.ContainsFunc(a.showing(u.call), func(f Field) bool { return m.old(f) != "" })
		if !stillOpen || len(fields) == 0 || inDoubt {
			continue
		}
		if next := m.tryCandidates(a, u.call, fields); next != nil {
			a, best = next, next
		}
	}
	return best
}

func (m *matcher) tryCandidates(a *attempt, c Call, fields []Field) *attempt {
	var likely []*attempt
	for _, result := range m.candidates(a, c) {
		next := m.renderWith(a, Results{c.Key: result})
		if next == nil {
			continue
		}
		// A certificate or hash that turns out to be made from the candidate proves it right.
		open := next.open()
		next = m.matchVisible(next)
		provesIt := slices.ContainsFunc(open, func(d Call) bool {
			return next.settled.Has(d.Key) && slices.ContainsFunc(next.showing(d), func(f Field) bool { return slices.Contains(fields, f) })
		})
		restores := slices.ContainsFunc(fields, func(f Field) bool { return next.fields[f] == m.old(f) })
		bringsWordsBack := slices.ContainsFunc(fields, func(f Field) bool {
			return len(missingWords(m.old(f), next.fields[f])) < len(missingWords(m.old(f), a.fields[f]))
		})
		isCertificate := kindOf(c.Func) == certificate
		switch {
		case !restores && !isCertificate && m.isForAnotherItem(c, textOf(result)):
			// A file of several tenants has this password, but it belonged to another tenant.
		case !provesIt && !restores:
			if bringsWordsBack && !isCertificate {
				likely = append(likely, next)
			}
		case isCertificate && !m.stillServes(textOf(result), a.results[c.Key]):
			renewed := a.clone()
			renewed.settled.Insert(c.Key)
			return renewed
		default:
			return next
		}
	}
	if len(likely) == 1 {
		return likely[0]
	}
	return nil
}

// knownResults returns the results of the last run, the likeliest for a call first, and then those of recalled revisions.
func (m *matcher) knownResults(c Call) (results []json.RawMessage) {
	distance := func(key string) int {
		switch was := m.Last.Places[key]; {
		case was == c.Place:
			return 0
		case key == c.Key:
			return 1
		case was.Items == c.Place.Items:
			return 2
		}
		return 3
	}
	keys := slices.SortedFunc(maps.Keys(m.Last.Results), func(x, y string) int {
		return cmp.Or(distance(x)-distance(y), strings.Compare(x, y))
	})
	for _, key := range keys {
		results = append(results, m.Last.Results[key])
	}
	return append(results, m.earlierResults...)
}

// candidates returns the old results that a call could have given, and first the one from the same place in the templates.
func (m *matcher) candidates(a *attempt, c Call) (results []json.RawMessage) {
	fresh, taken := a.results[c.Key], a.taken()
	add := func(result json.RawMessage) {
		if !taken.Has(textOf(result)) {
			results = append(results, result)
			taken.Insert(textOf(result))
		}
	}
	if kindOf(c.Func) == certificate {
		for _, cert := range m.knownCertificates(a, c) {
			if descends(cert, c, fresh) {
				add(m.withKey(a, c, cert))
			}
		}
		return results
	}
	for _, result := range m.knownResults(c) {
		switch text := textOf(result); {
		case pairOf(result).Cert != "":
		case kindOf(c.Func) == privateKey && sameShape(text, textOf(fresh)):
			add(result)
		case kindOf(c.Func) == salted && m.oldSalted(c, text, taken) != nil:
			add(result)
		case kindOf(c.Func) == randomText && resultOf(c, text) != nil:
			add(resultOf(c, text))
		}
	}
	return results
}
