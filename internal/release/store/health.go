package store

import (
	"maps"
	"slices"
	"sync"

	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/record"
)

// health is what a Store has learnt of its Secrets since it last examined them. It is safe for concurrent use.
type health struct {
	mu sync.Mutex
	// listed is nil if the Secrets have not been listed.
	listed *blob.Snapshot
	broken map[record.Blob]error
	causes map[string]bool
}

func newHealth() *health {
	return &health{broken: map[record.Blob]error{}, causes: map[string]bool{}}
}

func (h *health) reset(listed *blob.Snapshot) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.listed = listed
	clear(h.broken)
	clear(h.causes)
}

func (h *health) snapshot() *blob.Snapshot {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.listed
}

func (h *health) note(causes ...string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, cause := range causes {
		h.causes[cause] = true
	}
}

func (h *health) damage() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Sorted(maps.Keys(h.causes))
}

func (h *health) noteBroken(id record.Blob, fault error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.broken[id] = fault
}

func (h *health) noteStored(id record.Blob) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.broken, id)
}

// faultOf returns the fault of the first of the blobs that is broken, or nil.
func (h *health) faultOf(ids ...record.Blob) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, id := range ids {
		if fault := h.broken[id]; fault != nil {
			return fault
		}
	}
	return nil
}
