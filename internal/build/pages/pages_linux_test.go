package pages

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestOnlyPagesThatTheFileHasAreReleased(t *testing.T) {
	var smaps strings.Builder
	for _, m := range []struct {
		head               string
		anonymous, swapped int
	}{
		{head: "1000-2000 r-xp 00000000 fe:00 7 /bin/dunnage"},
		{head: "2000-3000 r--p 00001000 fe:00 7 /bin/dunnage", anonymous: 4},
		{head: "3000-4000 r--p 00002000 fe:00 7 /bin/dunnage", swapped: 4},
		{head: "4000-5000 r-xp 00000000 00:00 0"},
		{head: "5000-6000 r--p 00003000 fe:00 7 /bin/dunnage (deleted)"},
		{head: "6000-7000 rw-p 00004000 fe:00 7 /bin/dunnage"},
		{head: "7000-8000 r--p 00000000 fe:00 8 /lib/other"},
	} {
		fmt.Fprintf(&smaps, "%s\nRss: 4 kB\nAnonymous: %d kB\nSwap: %d kB\nVmFlags: rd mr\n", m.head, m.anonymous, m.swapped)
	}
	want := []mapping{{0x1000, 0x2000}, {0x5000, 0x6000}}
	if got := unchangedMappings(strings.NewReader(smaps.String())); !slices.Equal(got, want) {
		t.Fatalf("got %x, want %x", got, want)
	}
}
