// Package tally counts, bounds and ranks what findings say.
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

// Max bounds the objects that one finding names.
const Max = 20

// First returns at most Max items.
func First[T any](items []T) []T { return items[:min(len(items), Max)] }

// Of returns "1 object" or "2 objects".
func Of(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// BySeverity puts the worst finding last, where the reader's eye is when the output ends.
func BySeverity(a, b plan.Finding) int {
	rank := []plan.Severity{plan.Unchecked, plan.Warning, plan.Accepted, plan.Error}
	return slices.Index(rank, a.Severity) - slices.Index(rank, b.Severity)
}

// Objects counts objects, and keeps the first few by name, whatever the order
// that they come in. The zero value is ready, and safe for concurrent use.
type Objects struct {
	// KeepAll fills in the finding's AllAffected. It is for objects that are in memory anyway, and not for a scan.
	KeepAll bool

	mu    sync.Mutex
	count int
	sum   Sum
	first []item
	all   []bundle.Ref
}

type item struct {
	ref    bundle.Ref
	detail string
}

// Add counts an object, with a line that says what is wrong with it.
func (o *Objects) Add(ref bundle.Ref, detail string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.count++
	o.sum.Add(ref)
	if o.KeepAll {
		o.all = append(o.all, ref)
	}
	i, _ := slices.BinarySearchFunc(o.first, ref, func(it item, ref bundle.Ref) int { return it.ref.Compare(ref) })
	o.first = slices.Insert(o.first, i, item{ref, fmt.Sprintf("%.*s", maxDetail, detail)})
	o.first = First(o.first)
}

// Count returns the number of objects that were added.
func (o *Objects) Count() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.count
}

// Digest identifies the objects that were added.
func (o *Objects) Digest() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.sum.String()
}

// Finding returns f with the objects filled in, or nothing if there are none.
func (o *Objects) Finding(f plan.Finding) plan.Findings {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.count == 0 {
		return nil
	}
	f.Count, f.Digest = o.count, o.sum.String()
	if len(o.all) > Max {
		f.AllAffected = slices.SortedFunc(slices.Values(o.all), bundle.Ref.Compare)
	}
	for i, it := range o.first {
		f.Affected = append(f.Affected, it.ref)
		if i < maxDetails && it.detail != "" {
			f.Details = append(f.Details, it.ref.String()+": "+it.detail)
			f.Detailed = append(f.Detailed, it.ref)
		}
	}
	return plan.Findings{f}
}

// About returns f as a finding about these objects: it names the first of them, and counts them all.
func About(f plan.Finding, refs []bundle.Ref) plan.Finding {
	sorted := slices.SortedFunc(slices.Values(refs), bundle.Ref.Compare)
	f.Affected = slices.Clip(First(sorted))
	if len(sorted) > Max {
		f.AllAffected = sorted
	}
	f.Count, f.Digest = len(refs), Digest(refs)
	return f
}

// AddKinds adds counts by kind to their sums so far.
func AddKinds(sums, more []plan.KindCount) []plan.KindCount {
	for _, count := range more {
		i := slices.IndexFunc(sums, func(sum plan.KindCount) bool { return sum.Group == count.Group && sum.Kind == count.Kind })
		if i < 0 {
			sums = append(sums, count)
		} else {
			sums[i].Count += count.Count
		}
	}
	return sums
}
