//go:build deps

// Package deps is never built. k8s.io/kubernetes requires its staging modules
// at v0.0.0, which go.mod overrides; these imports keep `go mod tidy` from
// dropping the overrides that no code needs, without which `go list -m all` fails.
package deps

import (
	_ "k8s.io/code-generator/pkg/util"
	_ "k8s.io/cri-streaming"
	_ "k8s.io/sample-apiserver/pkg/apis/wardle"
)
