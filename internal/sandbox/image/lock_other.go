//go:build !unix

package image

import (
	"errors"
	"os"
)

// tryLock is never reached on a system that has no sandbox.
func tryLock(string, bool) (*os.File, error) { return nil, errors.ErrUnsupported }
