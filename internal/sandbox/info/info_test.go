package info_test

import (
	"reflect"
	"testing"

	sandboxinfo "dunnage.dev/dunnage/internal/sandbox/info"
)

func TestIndex(t *testing.T) {
	info := sandboxinfo.Info{Run: []string{"example.com/a", "example.com/a:2", "localhost:5000/b", "c@sha256:1", "d:1"}}
	for image, want := range map[string]int{
		"example.com/a": 0, "example.com/a:1": 0, "example.com/a@sha256:1": 0,
		"example.com/a:2": 1, "example.com/a:2@sha256:1": 1,
		"localhost:5000/b:1": 2, "c:1@sha256:1": 3, "d:1": 4,
		"example.com/ab": -1, "a": -1, "localhost:5001/b": -1, "c@sha256:2": -1, "d": -1, "": -1,
	} {
		if got := info.Index(image); got != want || info.Runs(image) != (want >= 0) {
			t.Errorf("%q: entry %d, want %d", image, got, want)
		}
	}
}

func TestParseInvertsData(t *testing.T) {
	for _, info := range []sandboxinfo.Info{{}, {Rehearsal: true, Run: []string{"a", "b:1"}}, {Pull: sandboxinfo.Pull{Installed: true, Patterns: []string{"a/*", "b"}}}} {
		if got := sandboxinfo.Parse(info.Data()); !reflect.DeepEqual(got, info) {
			t.Errorf("got %+v, want %+v", got, info)
		}
	}
}

func TestMatch(t *testing.T) {
	const image = "localhost:5000/team/shop:1.2@sha256:ab"
	for pattern, want := range map[string]bool{
		"*": true, "*/shop": true, "localhost:5000/*": true, "*shop:1.*": true, "localhost:5000/team/shop": true,
		"localhost:5000/team/shop:1.2": true, "localhost:5000/team/shop@sha256:ab": true, image: true,
		"shop": false, "*/shop:1": false, "*/sho": false, "localhost": false, "*/shop:1x2": false, "": false, "[": false,
	} {
		if got := sandboxinfo.Match(pattern, image); got != want {
			t.Errorf("%q: got %t", pattern, got)
		}
	}
}
