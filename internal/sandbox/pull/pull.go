// Package pull is how a sandbox's node gets images: it says which containers are pulled, and asks the
// parent process for their files. The parent pulls because it has the user's terminal, proxy and credential helpers.
package pull

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/rpc"
	"os"
)

// Image is an image that is unpacked on disk.
type Image struct {
	// Root is the absolute path of the image's files. Other Pods and other runs share it, so nothing may write there.
	// It stays until the sandbox ends. Its files are all this user's, and it has no device and no set-ID bit.
	Root string
	// ID is the digest of the image's configuration.
	ID string

	// The rest is what the configuration says of the program.
	Entrypoint, Cmd, Env         []string
	User, WorkingDir, StopSignal string
	// Volumes are the folders that the image's VOLUME instructions name.
	Volumes []string
}

// Secret is the data of a Pod's pull secret.
type Secret map[string][]byte

// Puller gets images. It is safe for concurrent use.
type Puller interface {
	// Pull returns the image that a container names. The error is fit for a container's status.
	Pull(ctx context.Context, name string, secrets []Secret) (Image, error)
}

// Request is the argument of the one call between the processes.
type Request struct {
	Name    string
	Secrets []Secret
}

// descriptor is the plane's end of its connection to the parent.
const descriptor = 4

// Serve answers the plane's requests until it closes the connection. Pulls that are under way end with the context.
func Serve(ctx context.Context, connection io.ReadWriteCloser, puller Puller) {
	server := rpc.NewServer()
	_ = server.RegisterName("Images", service(func(r Request) (Image, error) { // It fails only for a type without such a method.
		return puller.Pull(ctx, r.Name, r.Secrets)
	}))
	server.ServeConn(connection)
}

type service func(Request) (Image, error)

// Pull has the form that net/rpc asks for.
func (s service) Pull(request Request, image *Image) (err error) {
	*image, err = s(request)
	return err
}

// Connect returns the parent's Puller. The plane calls it once, before it starts any program, and only if its request
// may pull an image.
func Connect() (Puller, error) {
	file := os.NewFile(descriptor, "images")
	defer func() { _ = file.Close() }()
	connection, err := net.FileConn(file) // No program inherits this copy.
	if err != nil {
		return nil, fmt.Errorf("connect to the parent process: %w", err)
	}
	return parent{rpc.NewClient(connection)}, nil
}

type parent struct{ client *rpc.Client }

func (p parent) Pull(ctx context.Context, name string, secrets []Secret) (Image, error) {
	var image Image
	select {
	case call := <-p.client.Go("Images.Pull", Request{name, secrets}, &image, nil).Done:
		return image, call.Error
	case <-ctx.Done():
		return Image{}, ctx.Err()
	}
}
