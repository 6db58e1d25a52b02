// Command dunnage installs, upgrades and removes Kubernetes software that ships CRDs.
package main

import (
	"context"
	"os"

	_ "dunnage.dev/dunnage/internal/build/headroom"
	"dunnage.dev/dunnage/internal/cli"
	"dunnage.dev/dunnage/internal/controller/origin"
	"dunnage.dev/dunnage/internal/sandbox"
)

func main() {
	sandbox.Child()
	origin.Child()
	os.Exit(cli.Run(context.Background(), os.Args, cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
}
