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

// ledger remembers, for the whole life of the sandbox, what was stood in for.
type ledger struct {
	mu          sync.Mutex
	webhooks    sets.Set[wire.Webhook]
	apiServices sets.Set[string]
	warnings    sets.Set[wire.Warning]
	conversions map[string]sets.Set[cache.ObjectName] // By CRD.
}

func newLedger() *ledger {
	return &ledger{
		webhooks: sets.New[wire.Webhook](), apiServices: sets.New[string](), warnings: sets.New[wire.Warning](),
		conversions: map[string]sets.Set[cache.ObjectName]{},
	}
}

func note[T comparable](l *ledger, set sets.Set[T], entry T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	set.Insert(entry)
}

func (l *ledger) conversion(crd string, objects ...cache.ObjectName) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conversions[crd] == nil {
		l.conversions[crd] = sets.New[cache.ObjectName]()
	}
	l.conversions[crd].Insert(objects...)
}

// converted counts an object that went through the stand-in conversion.
func (b *Backends) converted(object *unstructured.Unstructured) {
	// Server-side apply also has empty objects converted, to track fields.
	if object.GetName() == "" {
		return
	}
	kind := object.GroupVersionKind()
	crds, _ := b.crds.Apiextensions().V1().CustomResourceDefinitions().Lister().List(labels.Everything())
	for _, crd := range crds {
		if crd.Spec.Group == kind.Group && crd.Spec.Names.Kind == kind.Kind {
			b.ledger.conversion(crd.Name, cache.MetaObjectToName(object))
		}
	}
}

// Report says what has been stood in for, on the node too.
func (b *Backends) Report() wire.Report {
	report, l := b.node.Report(), b.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	report.APIServices = sets.List(l.apiServices)
	report.Webhooks = slices.SortedFunc(maps.Keys(l.webhooks), func(a, b wire.Webhook) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Configuration, b.Configuration), cmp.Compare(a.Name, b.Name))
	})
	for _, crd := range slices.Sorted(maps.Keys(l.conversions)) {
		report.Conversions = append(report.Conversions, wire.Conversion{CRD: crd, Objects: l.conversions[crd].Len()})
	}
	report.Warnings = append(report.Warnings, l.warnings.UnsortedList()...)
	slices.SortFunc(report.Warnings, func(a, b wire.Warning) int {
		return cmp.Or(cmp.Compare(a.Object, b.Object), cmp.Compare(a.Message, b.Message))
	})
	return report
}
