package topology

import (
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Definers returns the custom resources that seem to make a controller register a kind, because they define it much as a CRD does.
// Gatekeeper's ConstraintTemplate, Crossplane's CompositeResourceDefinition and kro's ResourceGraphDefinition are such.
func (index *Index) Definers(kind string) []bundle.Ref {
	return filter(filter(index.refs, meta.IsCustomResource), func(ref bundle.Ref) (defines bool) {
		eachString(index.objects[ref].Object["spec"], "", func(path, text string) {
			namesKind := strings.HasSuffix(path, "names.kind") || path == ".schema.kind"
			if namesKind && text == kind {
				defines = true
			}
		})
		return defines
	})
}
