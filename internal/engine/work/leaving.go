package work

import (
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// LeavingNamespaces returns the names of the Namespaces that the run deletes.
func (s *State) LeavingNamespaces() (names []string) {
	for _, item := range s.Items {
		if item.Action == plan.Delete && meta.IsNamespace(item.Ref) {
			names = append(names, item.Ref.Name)
		}
	}
	return names
}
