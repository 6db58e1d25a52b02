//go:build nosandbox || !unix

package sandbox

import (
	"context"
	"io"

	"dunnage.dev/dunnage/internal/sandbox/wire"
)

// Available reports whether this build has the control plane.
const Available = false

// Child does nothing in this build.
func Child() {}

// Start returns ErrUnavailable in this build.
func Start(context.Context, Options) (*Sandbox, error) { return nil, ErrUnavailable }

// Launch returns ErrUnavailable in this build.
func Launch(context.Context, wire.Request, io.Writer, func()) (*Sandbox, error) {
	return nil, ErrUnavailable
}
