// Package tally gathers the objects that one finding is about, in bounded memory.
package tally

import (
	"fmt"
	"slices"
	"sync"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
)

const (
	maxDetails = 5
	maxDetail  = 500
)

// Objects counts objects, and keeps the first few by name, whatever the order
// that they come in. The zero value is ready, and safe for concurrent use.
type Objects struct {
	mu    sync.Mutex
	count int
	first []item
}

type item struct {
	ref    bundle.Ref
	detail string
}

// Add counts an object, with a line that says what is the matter with it.
func (o *Objects) Add(ref bundle.Ref, detail string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.count++
	i, _ := slices.BinarySearchFunc(o.first, ref, func(it item, ref bundle.Ref) int { return it.ref.Compare(ref) })
	o.first = slices.Insert(o.first, i, item{ref, fmt.Sprintf("%.*s", maxDetail, detail)})
	o.first = o.first[:min(len(o.first), plan.MaxAffected)]
}

// Count returns the number of objects that were added.
func (o *Objects) Count() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.count
}

// Finding returns f with the objects filled in, or nothing if there are none.
func (o *Objects) Finding(f plan.Finding) plan.Findings {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.count == 0 {
		return nil
	}
	for i, it := range o.first {
		f.Affected = append(f.Affected, it.ref)
		if i < maxDetails && it.detail != "" {
			f.Details = append(f.Details, it.ref.String()+": "+it.detail)
		}
	}
	return plan.Findings{f}
}
