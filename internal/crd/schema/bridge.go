package schema

import (
	"cmp"
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
)

// roomyBridge is the size in bytes above which a bridge gives up its
// descriptions, to stay clear of etcd's limit of 1.5 MiB.
const roomyBridge = 1 << 20

// Bridge returns the widened CRD for an upgrade: it accepts the objects of both from and to, and prunes nothing
// from them, for the time in which both exist. It has the versions, fields and
// subresources of either and the looser of each constraint; from's storage
// version, conversion and status; and to's metadata, names and cosmetics.
//
// A field that to has gets to's default, or lack of one: the new controller
// relies on it, and an object that is created meanwhile stores it for good.
//
// The server accepts it as an update of from, with either's storage version.
// Bridge fails if the change from one to the other is Forbidden.
func Bridge(from, to CRD) (CRD, error) { return combine(from, to, false) }

// Extend is Bridge for a CRD whose controller stays: crd's fields keep their
// defaults and descriptions.
func Extend(crd, guest CRD) (CRD, error) { return combine(crd, guest, true) }

// WithOldDefaults returns a bridge in which each object or list has the default that it had in old. A custom resource
// that stored such a default, with a field that is about to go, is then not taken to have set that field.
func WithOldDefaults(bridge, old CRD) CRD {
	out := bridge.DeepCopy()
	for i := range out.Spec.Versions {
		v := &out.Spec.Versions[i]
		defaults := map[string]*apiextensionsv1.JSON{}
		edit(schemaOf(versionOf(old, v.Name)).DeepCopy(), "", func(p *props, path string) {
			if p.Type == "object" || p.Type == "array" {
				defaults[path] = p.Default
			}
		})
		edit(schemaOf(v), "", func(p *props, path string) { p.Default = cmp.Or(defaults[path], p.Default) })
	}
	return out
}

func combine(from, to CRD, fromLeads bool) (CRD, error) {
	from, to = defaulted(from), defaulted(to)
	if forbidden := (Diff{Changes: compareIdentity(from, to)}).Forbidden(); len(forbidden) > 0 {
		return nil, fmt.Errorf("CRD %s cannot change: %s", to.Name, forbidden[0].Text)
	}
	if storageOf(from) == "" || storageOf(to) == "" {
		return nil, noStorage(to)
	}
	bridge := *to
	bridge.Status = from.Status
	bridge.Spec.Conversion = from.Spec.Conversion
	bridge.Spec.PreserveUnknownFields = from.Spec.PreserveUnknownFields
	bridge.Spec.Versions = slices.Clone(to.Spec.Versions)
	for _, v := range from.Spec.Versions {
		if versionOf(to, v.Name) == nil {
			bridge.Spec.Versions = append(bridge.Spec.Versions, v)
		}
	}
	schemas := bridgeSchemas(from, to, &bridge, fromLeads)
	for i := range bridge.Spec.Versions {
		v := &bridge.Spec.Versions[i]
		if schemas[v.Name] != nil {
			v.Schema = &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: schemas[v.Name]}
		}
	}
	out := bridge.DeepCopy() // From here on, nothing is shared with the arguments.
	var repairer repairer
	for i := range out.Spec.Versions {
		v := &out.Spec.Versions[i]
		v.Storage = v.Name == storageOf(from)
		if old := versionOf(from, v.Name); old != nil {
			uniteVersion(v, old.DeepCopy(), rootOf(out, v.Name))
		}
		if schemas[v.Name] != nil {
			if err := repairer.repair(v); err != nil {
				return nil, fmt.Errorf("schema of %s in CRD %s: %w", v.Name, to.Name, err)
			}
		}
		v.SelectableFields = selectable(v, rootOf(out, v.Name))
		if limit := validation.MaxSelectableFields; len(v.SelectableFields) > limit {
			v.SelectableFields = v.SelectableFields[:limit]
		}
	}
	// Each version of a bridge counts, since a write fence may set apart those that share a schema.
	if size := out.Spec.Size(); size > roomyBridge && size > max(storedSize(from), storedSize(to)) {
		for i := range out.Spec.Versions {
			edit(schemaOf(&out.Spec.Versions[i]), "", func(p *props, _ string) { p.Description = "" })
		}
	}
	return out, nil
}

// storedSize estimates the bytes that a CRD takes in etcd.
func storedSize(crd CRD) int {
	if sharesSchema(crd) {
		return crd.Spec.Versions[0].Size()
	}
	return crd.Spec.Size()
}

// bridgeSchemas returns the schemas that differ from those that the versions of
// bridge start with, which are to's, or from's where to lacks the version.
func bridgeSchemas(from, to, bridge CRD, fromLeads bool) map[string]*props {
	schemas := map[string]*props{}
	for i := range bridge.Spec.Versions {
		name := bridge.Spec.Versions[i].Name
		switch {
		case from.Spec.PreserveUnknownFields:
			// Pruning cannot be switched off again, so it waits for the final CRD. Until
			// then no default is allowed, and from's schema need not be structural.
			schemas[name] = openObject()
		case versionOf(from, name) != nil && versionOf(to, name) != nil:
			a, b := rootOf(from, name), rootOf(to, name)
			if fromLeads {
				a, b = b, a
			}
			if !compareSchemas(a, b).cosmetic() {
				schemas[name], _ = unite(a, b)
			}
		}
	}
	if hasWebhook(to) || newUpgrade(from, to, false).convertsFirst() || from.Spec.PreserveUnknownFields {
		return schemas
	}
	// Without a webhook, the storage schema prunes what any version writes. Each
	// side's storage version may come to store the other side's objects.
	makeRoom := func(name string, guest node, guestLeads bool) {
		host := rootOf(bridge, name)
		if schemas[name] != nil {
			host.props = schemas[name]
		}
		switch diff := compareSchemas(guest, host); {
		case guestLeads && diff.Narrows(): // Even a default that only the host has would change new objects.
			schemas[name], _ = unite(host, guest)
		case diff.prunesOrRejects():
			schemas[name], _ = unite(guest, host)
		}
	}
	if old, next := storageOf(from), storageOf(to); old != next {
		makeRoom(old, rootOf(to, next), !fromLeads)
		makeRoom(next, rootOf(from, old), false)
	}
	return schemas
}

// uniteVersion adds to v, whose schema is root, what old offers its clients.
func uniteVersion(v, old *crdVersion, root node) {
	v.Served = v.Served || old.Served
	v.SelectableFields = slices.Concat(old.SelectableFields, without(v.SelectableFields, old.SelectableFields))
	subresources := ptr.Deref(v.Subresources, apiextensionsv1.CustomResourceSubresources{})
	if hasStatus(old) {
		subresources.Status = old.Subresources.Status
	}
	if !equality.Semantic.DeepEqual(scaleOf(v), scaleOf(old)) {
		subresources.Scale = nil
		for _, scale := range []*apiextensionsv1.CustomResourceSubresourceScale{scaleOf(v), scaleOf(old)} {
			if scale != nil && scaleFits(root, scale) {
				subresources.Scale = scale
			}
		}
	}
	if v.Subresources != nil || subresources != (apiextensionsv1.CustomResourceSubresources{}) {
		v.Subresources = &subresources
	}
}

// scaleFits reports whether the fields that a scale subresource names can have
// only the types that the server then demands.
func scaleFits(root node, scale *apiextensionsv1.CustomResourceSubresourceScale) bool {
	fits := func(path, kind string) bool {
		n := lookUp(root, path)
		return !n.exists() || n.implied || n.kind() == kind
	}
	selectorFits := scale.LabelSelectorPath == nil || fits(*scale.LabelSelectorPath, "string")
	return selectorFits && fits(scale.SpecReplicasPath, "integer") && fits(scale.StatusReplicasPath, "integer")
}

// selectable returns the selectable fields of v that still have a type to select by.
func selectable(v *crdVersion, root node) []apiextensionsv1.SelectableField {
	return slices.DeleteFunc(v.SelectableFields, func(f apiextensionsv1.SelectableField) bool {
		n := lookUp(root, f.JSONPath)
		return !n.exists() || n.implied || !slices.Contains([]string{"string", "integer", "boolean"}, n.Type)
	})
}

// lookUp follows a path of the form ".spec.replicas".
func lookUp(n node, path string) node {
	for _, name := range splitPath(path) {
		n = n.field(name)
		if !n.exists() {
			break
		}
	}
	return n
}
