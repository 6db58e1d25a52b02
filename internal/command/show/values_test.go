package show

import (
	"fmt"
	"testing"

	"dunnage.dev/dunnage/internal/object/redact"
)

func TestASecretGlobalIsHiddenInEverySubchart(t *testing.T) {
	type tree = map[string]any
	globals := func() tree { return tree{"pin": int64(42), "zone": "east"} }
	computed := tree{"global": globals(), "db": tree{"global": globals(), "size": int64(42), "cache": tree{"global": globals()}}}
	secret := withCopiedGlobals(tree{"global": tree{"pin": int64(42)}}, computed, nil)

	const shown = "global:map[pin:(hidden) zone:east]"
	want := "map[db:map[cache:map[" + shown + "] " + shown + " size:42] " + shown + "]"
	if got := fmt.Sprint(redact.New().Values(computed, secret)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
