package fields

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"dunnage.dev/dunnage/internal/object/redact"
)

// compareLists pairs the items of two lists by key or, if none has moved, by position. Otherwise it records nothing, and
// the list is one change. So are a role's rules, since neither their order nor their grouping means anything.
func (d *differ) compareLists(path string, before, after side) {
	beforeList, wasList := before.value.([]any)
	afterList, isList := after.value.([]any)
	if !wasList || !isList || d.isRules(path) {
		return
	}
	if beforeKeys, afterKeys, keyed := d.keys(before, after); keyed {
		d.compareByKey(path, before, after, beforeKeys, afterKeys)
		return
	}
	if len(beforeList) != len(afterList) {
		return
	}
	if d.asFormat1 || !anyMoved(displayEach(beforeList), displayEach(afterList)) {
		for i := range beforeList {
			d.compare(fmt.Sprintf("%s[%d]", path, i), before.item(i), after.item(i))
		}
	}
}

func (d *differ) compareByKey(path string, before, after side, beforeKeys, afterKeys []string) {
	beforeByKey, afterByKey := before.itemsBy(beforeKeys), after.itemsBy(afterKeys)
	for _, key := range allKeys(beforeByKey, afterByKey) {
		item, was, is := path+"["+key+"]", beforeByKey[key], afterByKey[key]
		d.itemKeys = append(d.itemKeys, key)
		if was.value == nil || is.value == nil {
			d.record(item, was, is)
		} else {
			d.compare(item, was, is)
		}
		d.itemKeys = d.itemKeys[:len(d.itemKeys)-1]
	}
	// The order matters to init containers, to variables that refer to each other, and to routes.
	oldOrder, newOrder := keysAmong(beforeKeys, afterByKey), keysAmong(afterKeys, beforeByKey)
	if !d.asFormat1 && !slices.Equal(oldOrder, newOrder) {
		d.record(path+" (order)", side{oldOrder, before.at}, side{newOrder, after.at})
	}
}

// itemsBy returns a list's items by their keys. Each gets the list's place, which tells whether it is secret.
func (s side) itemsBy(keys []string) map[string]side {
	list, _ := s.value.([]any)
	items := make(map[string]side, len(keys))
	for i, key := range keys {
		items[key] = side{list[i], s.at}
	}
	return items
}

func keysAmong(keys []string, items map[string]side) (kept []any) {
	for _, key := range keys {
		if _, ok := items[key]; ok {
			kept = append(kept, key)
		}
	}
	return kept
}

// keys returns a unique key for each item of two lists, and reports whether they have such keys.
func (d *differ) keys(before, after side) (beforeKeys, afterKeys []string, keyed bool) {
	beforeKeys, wasNamed := before.keysBy("name")
	afterKeys, isNamed := after.keysBy("name")
	named := wasNamed && isNamed
	if named || d.asFormat1 {
		return beforeKeys, afterKeys, named
	}
	for _, fields := range otherKeys() {
		beforeKeys, wasKeyed := before.keysBy(fields...)
		afterKeys, isKeyed := after.keysBy(fields...)
		if wasKeyed && isKeyed {
			// An item whose port changes in place reads better as one changed field than as one item that goes and one that comes.
			changedInPlace := len(beforeKeys) == len(afterKeys) && !slices.Equal(beforeKeys, afterKeys) && !anyMoved(beforeKeys, afterKeys)
			return beforeKeys, afterKeys, !changedInPlace
		}
	}
	return nil, nil, false
}

// otherKeys lists the sets of fields that identify the items of well-known lists. An item needs one field of a set.
func otherKeys() [][]string {
	return [][]string{
		{"mountPath"}, {"containerPort"}, {"port"}, {"containerPort", "port", "protocol"}, {"metadata.name"}, {"kind", "namespace", "name"},
		{"host"}, {"path"}, {"ip"}, {"topologyKey"}, {"type"}, {"alert", "record"}, {"alert", "record", "labels.severity"},
	}
}

// keysBy joins the values of some fields of each item, and reports whether that gives each a key of its own.
func (s side) keysBy(fields ...string) (keys []string, unique bool) {
	list, _ := s.value.([]any)
	seen := map[string]bool{}
	for i := range list {
		var parts []string
		for _, field := range fields {
			if part, ok := s.item(i).keyAt(field); ok {
				parts = append(parts, part)
			}
		}
		key := strings.Join(parts, "/")
		if len(parts) == 0 || seen[key] {
			return nil, false
		}
		seen[key], keys = true, append(keys, key)
	}
	return keys, true
}

// keyAt returns the value of a field, if it suits a key. A key becomes a part of a path, so it must not be a secret.
func (s side) keyAt(path string) (string, bool) {
	for name := range strings.SplitSeq(path, ".") {
		s = s.field(name)
	}
	switch key := s.value.(type) {
	case string:
		return key, path == "name" || new(redact.Redactor).Value(s.at, key) == key
	case int64:
		return strconv.FormatInt(key, 10), path != "name" && new(redact.Redactor).Value(s.at, key) == key
	}
	return "", false
}

func displayEach(list []any) []string {
	texts := make([]string, len(list))
	for i, item := range list {
		texts[i] = display(item)
	}
	return texts
}

// anyMoved reports whether an item has left its position for another, in two lists of one length.
func anyMoved(before, after []string) bool {
	left := map[string]bool{}
	for i := range before {
		if before[i] != after[i] {
			left[before[i]] = true
		}
	}
	for i := range after {
		if before[i] != after[i] && left[after[i]] {
			return true
		}
	}
	return false
}

// byName returns nil unless each item of a list has a unique name.
func byName(list []any) map[string]any {
	names, unique := side{value: list}.keysBy("name")
	if !unique {
		return nil
	}
	items := make(map[string]any, len(list))
	for i, name := range names {
		items[name] = list[i]
	}
	return items
}
