package backend

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"dunnage.dev/dunnage/internal/sandbox/wire"
)

// notes remembers, for the whole life of the sandbox, what was simulated.
type notes struct {
	mu          sync.Mutex
	webhooks    sets.Set[wire.Webhook]
	apiServices sets.Set[string]
	warnings    sets.Set[wire.Warning]
	conversions map[string]sets.Set[cache.ObjectName] // By CRD.
}

func newNotes() *notes {
	return &notes{
		webhooks: sets.New[wire.Webhook](), apiServices: sets.New[string](), warnings: sets.New[wire.Warning](),
		conversions: map[string]sets.Set[cache.ObjectName]{},
	}
}

func note[T comparable](noted *notes, set sets.Set[T], entry T) {
	noted.mu.Lock()
	defer noted.mu.Unlock()
	set.Insert(entry)
}

func (noted *notes) conversion(crd string, objects ...cache.ObjectName) {
	noted.mu.Lock()
	defer noted.mu.Unlock()
	if noted.conversions[crd] == nil {
		noted.conversions[crd] = sets.New[cache.ObjectName]()
	}
	noted.conversions[crd].Insert(objects...)
}

// converted counts an object that went through the simulated conversion.
func (b *Backends) converted(object *unstructured.Unstructured) {
	// Server-side apply also has empty objects converted, to track fields.
	if object.GetName() == "" {
		return
	}
	kind := object.GroupVersionKind()
	crds, _ := b.crds.Apiextensions().V1().CustomResourceDefinitions().Lister().List(labels.Everything())
	for _, crd := range crds {
		if crd.Spec.Group == kind.Group && crd.Spec.Names.Kind == kind.Kind {
			b.notes.conversion(crd.Name, cache.MetaObjectToName(object))
		}
	}
}

// Report says what has been simulated, on the node too.
func (b *Backends) Report() wire.Report {
	report, noted := b.node.Report(), b.notes
	noted.mu.Lock()
	defer noted.mu.Unlock()
	report.APIServices = sets.List(noted.apiServices)
	report.Webhooks = slices.SortedFunc(maps.Keys(noted.webhooks), func(a, b wire.Webhook) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Configuration, b.Configuration), cmp.Compare(a.Name, b.Name))
	})
	for _, crd := range slices.Sorted(maps.Keys(noted.conversions)) {
		report.Conversions = append(report.Conversions, wire.Conversion{CRD: crd, Objects: noted.conversions[crd].Len()})
	}
	report.Warnings = append(report.Warnings, noted.warnings.UnsortedList()...)
	slices.SortFunc(report.Warnings, func(a, b wire.Warning) int {
		return cmp.Or(cmp.Compare(a.Object, b.Object), cmp.Compare(a.Message, b.Message))
	})
	return report
}
