package blob

import (
	"errors"
	"fmt"
)

var (
	// ErrMissing means that a chunk of a blob does not exist.
	ErrMissing = errors.New("stored data is missing")
	// ErrCorrupt means that a Secret exists, and does not contain what was written to it.
	ErrCorrupt = errors.New("stored data is damaged")
)

// Damaged reports whether an error is about the stored data itself, so that reading it again would not help.
func Damaged(err error) bool { return errors.Is(err, ErrMissing) || errors.Is(err, ErrCorrupt) }

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrCorrupt, fmt.Errorf(format, args...))
}
