// Command image packs a static Linux binary into a container image, with no container runtime.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// unpublished is the image that deploy/manifests names.
const unpublished = "example.com/dunnage:latest"

type options struct{ binary, roots, out, push string }

func main() {
	var o options
	flag.StringVar(&o.binary, "binary", "", "the program, built with CGO_ENABLED=0")
	flag.StringVar(&o.roots, "roots", "", "the CA certificates in PEM (default: this machine's)")
	flag.StringVar(&o.out, "out", "image.tar", "the tarball to write")
	flag.StringVar(&o.push, "push", "", "the REGISTRY/REPOSITORY:TAG to push to, with the login of Docker's configuration")
	flag.Parse()
	if err := run(context.Background(), o, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, report io.Writer) error {
	tag, err := name.NewTag(cmp.Or(o.push, unpublished), name.StrictValidation)
	if err != nil {
		return fmt.Errorf("%q is not REGISTRY/REPOSITORY:TAG", o.push)
	}
	image, err := pack(o.binary, o.roots)
	if err != nil {
		return err
	}
	digest, err := image.Digest()
	if err != nil {
		return err
	}
	if err := tarball.WriteToFile(o.out, tag, image); err != nil {
		return err
	}
	if o.push != "" {
		if err := remote.Write(tag, image, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
			return fmt.Errorf("push to %s: %w", tag, err)
		}
	}
	_, err = fmt.Fprintf(report, "%s@%s\n", tag, digest)
	return err
}
