package live

import (
	"context"
	"strings"
	"testing"
	"time"
)

func TestCachedResultsStayWithinTheirMemory(t *testing.T) {
	type row struct{ cells map[string][]string }
	hub := NewHub(t.Context(), nil, Limits{Bytes: 25_000})
	wasRead := func(ctx context.Context, key string, bytes int) (read bool) {
		_, err := Periodic(ctx, hub, key, time.Hour, func(context.Context) ([]*row, error) {
			read = true
			return []*row{{cells: map[string][]string{"a": {strings.Repeat("x", bytes)}}}}, nil
		})
		if err != nil {
			t.Fatal(err)
		}
		return read
	}
	for i, step := range []struct {
		key   string
		bytes int
		read  bool
	}{
		{"a", 10_000, true}, {"b", 10_000, true}, {"a", 10_000, false},
		{"huge", 30_000, true}, {"huge", 30_000, true}, {"a", 10_000, false}, // What cannot fit displaces nothing.
		{"c", 10_000, true}, {"b", 10_000, false}, {"a", 10_000, true}, // The oldest has made room.
	} {
		if read := wasRead(t.Context(), step.key, step.bytes); read != step.read {
			t.Errorf("step %d: %s was read: %t", i, step.key, read)
		}
	}
	if !wasRead(Partition(t.Context(), "other"), "a", 10) {
		t.Error("a result has crossed into another partition")
	}
}
