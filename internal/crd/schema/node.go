package schema

import (
	"maps"
	"slices"

	"k8s.io/utils/ptr"
)

// intOrString stands for x-kubernetes-int-or-string among the types.
const intOrString = "int-or-string"

// node is a schema together with what its place adds to it. Its methods answer
// as the server's pruning does. Without props it stands for a value that is pruned.
type node struct {
	*props
	// resource marks the root, whose apiVersion, kind and metadata need no schema.
	resource bool
	// inOpenList marks the items of a list that preserves unknown fields.
	inOpenList bool
	// unpruned marks a place where nothing is pruned at any depth.
	unpruned bool
	// implied marks a schema that the CRD does not spell out.
	implied bool
}

func rootOf(crd CRD, version string) node {
	n := node{props: schemaOf(versionOf(crd, version)), resource: true, unpruned: crd.Spec.PreserveUnknownFields}
	if n.props == nil {
		n.props = &props{Type: "object"}
	}
	return n
}

// anything accepts every value. It keeps the fields of an object only if unpruned.
func anything(unpruned bool) node {
	return node{props: &props{Nullable: true}, unpruned: unpruned, implied: true}
}

func (n node) exists() bool { return n.props != nil }

// open reports whether unknown fields are kept.
func (n node) open() bool {
	return n.unpruned || n.inOpenList || ptr.Deref(n.XPreserveUnknownFields, false)
}

// kind is the type, or empty for any.
func (n node) kind() string {
	if n.XIntOrString {
		return intOrString
	}
	return n.Type
}

func (n node) canBe(kind string) bool { return n.kind() == kind || n.kind() == "" }

// includes reports whether every value of type narrow is one of type wide.
func includes(wide, narrow string) bool {
	switch wide {
	case narrow, "":
		return true
	case "number":
		return narrow == "integer"
	case intOrString:
		return narrow == "integer" || narrow == "string"
	}
	return false
}

// isMeta reports whether a field belongs to the header of a resource.
func (n node) isMeta(name string) bool {
	isResource := n.resource || n.XEmbeddedResource
	return isResource && metaType(name) != ""
}

func metaType(name string) string {
	switch name {
	case "apiVersion", "kind":
		return "string"
	case "metadata":
		return "object"
	}
	return ""
}

// field returns what governs the field of that name.
func (n node) field(name string) node {
	if p, ok := n.Properties[name]; ok {
		return node{props: &p, unpruned: n.unpruned || n.isMeta(name)}
	}
	if n.isMeta(name) {
		return node{props: &props{Type: metaType(name)}, unpruned: true, implied: true}
	}
	return n.others()
}

// others returns what governs the fields that are not among the properties.
func (n node) others() node {
	switch extra := n.AdditionalProperties; {
	case extra != nil && extra.Schema != nil:
		return node{props: extra.Schema, unpruned: n.unpruned}
	case extra != nil && extra.Allows:
		return anything(n.unpruned)
	case extra == nil && n.open():
		return anything(true)
	}
	return node{}
}

func (n node) items() node {
	if n.Items == nil || n.Items.Schema == nil {
		return anything(n.open())
	}
	return node{props: n.Items.Schema, inOpenList: n.open(), unpruned: n.unpruned}
}

// fieldNames returns, in order, the fields that either node treats by name.
func fieldNames(a, b node) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(a.Properties)), maps.Keys(b.Properties))
	if a.isMeta("kind") != b.isMeta("kind") {
		names = append(names, "apiVersion", "kind", "metadata")
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (n node) listType() string { return ptr.Deref(n.XListType, "atomic") }
func (n node) mapType() string  { return ptr.Deref(n.XMapType, "granular") }

// dropped returns a field that a keeps and b prunes, if there is one.
func dropped(a, b node, path string) (string, bool) {
	switch {
	case !a.exists():
		return "", false
	case !b.exists():
		return path, true
	case b.unpruned, a.implied && b.implied && !a.unpruned:
		return "", false
	}
	if a.canBe("object") {
		for _, name := range fieldNames(a, b) {
			if at, ok := dropped(a.field(name), b.field(name), join(path, name)); ok {
				return at, true
			}
		}
		if at, ok := dropped(a.others(), b.others(), join(path, "*")); ok {
			return at, true
		}
	}
	if a.canBe("array") {
		return dropped(a.items(), b.items(), path+"[*]")
	}
	return "", false
}

// keeps reports whether b prunes nothing that a keeps.
func keeps(b, a node) bool {
	_, drops := dropped(a, b, "")
	return !drops
}

func join(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}

// rejectsNull reports whether host would prune a null that guest allows.
func rejectsNull(host, guest node) bool {
	if !host.exists() || !guest.exists() || host.implied {
		return false
	}
	if guest.Nullable && !host.Nullable {
		return true
	}
	inField := func(name string) bool { return rejectsNull(host.field(name), guest.field(name)) }
	return slices.ContainsFunc(fieldNames(host, guest), inField) ||
		rejectsNull(host.others(), guest.others()) || rejectsNull(host.items(), guest.items())
}
