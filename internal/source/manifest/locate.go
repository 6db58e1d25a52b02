package manifest

import (
	"strconv"
	"strings"

	yaml3 "go.yaml.in/yaml/v3"
)

// locate returns the line of a field, or of the nearest one around it that
// exists. A key may follow a dot or be in brackets, and may itself contain
// dots. An item is given by its index, or by a field as in [name="web"].
func (d *document) locate(field string) int {
	if field == "" {
		return d.start
	}
	line := d.start
	for node := d.tree(); node != nil && field != ""; {
		var at *yaml3.Node
		at, node, field = step(node, field)
		if at != nil {
			line = d.lineOf(at)
		}
	}
	return line
}

// step follows the first part of field. It returns the node that marks the
// place, the value there, and the rest of field.
func step(node *yaml3.Node, field string) (at, value *yaml3.Node, rest string) {
	switch node.Kind {
	case yaml3.AliasNode:
		return step(node.Alias, field)
	case yaml3.MappingNode:
		return stepKey(node, field)
	case yaml3.SequenceNode:
		selector, rest, _ := strings.Cut(strings.TrimPrefix(field, "["), "]")
		item := selectItem(node, selector)
		return item, item, rest
	}
	return nil, nil, ""
}

func stepKey(node *yaml3.Node, field string) (at, value *yaml3.Node, rest string) {
	var merged []*yaml3.Node
	for i := 0; i+1 < len(node.Content); i += 2 {
		key, child := node.Content[i], node.Content[i+1]
		after, matches := cutKey(field, key.Value)
		isLongest := at == nil || len(after) <= len(rest) // Of the keys "a" and "a.b", the field "a.b" means the second.
		switch {
		case key.Tag == "!!merge" && child.Kind == yaml3.SequenceNode:
			merged = append(merged, child.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, child)
		case matches && isLongest:
			at, value, rest = key, child, after
		}
	}
	for _, other := range merged {
		if at == nil {
			at, value, rest = step(other, field)
		}
	}
	return at, value, rest
}

func cutKey(field, key string) (rest string, ok bool) {
	if inner, bracketed := strings.CutPrefix(field, "["); bracketed {
		return strings.CutPrefix(inner, key+"]")
	}
	rest, ok = strings.CutPrefix(strings.TrimPrefix(field, "."), key)
	keyEnds := rest == "" || rest[0] == '.' || rest[0] == '['
	return rest, ok && keyEnds
}

func selectItem(list *yaml3.Node, selector string) *yaml3.Node {
	if i, err := strconv.Atoi(selector); err == nil {
		if i < 0 || i >= len(list.Content) {
			return nil
		}
		return list.Content[i]
	}
	selector, _, _ = strings.Cut(selector, ",")
	key, want, ok := strings.Cut(selector, "=")
	if !ok {
		key, want = "name", selector
	}
	for _, item := range list.Content {
		if _, value, _ := step(item, key); value != nil && value.Value == strings.Trim(want, `"`) {
			return item
		}
	}
	return nil
}
