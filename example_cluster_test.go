//go:build !nosandbox && unix

package dunnage_test

import (
	"context"

	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/sandbox"
)

// exampleCluster starts an empty sandbox. An example has no testing.T to fail.
func exampleCluster() (config *rest.Config, stop func()) {
	s, err := sandbox.Start(context.Background(), sandbox.Options{})
	if err != nil {
		panic(err)
	}
	return s.Config(), s.Stop
}
