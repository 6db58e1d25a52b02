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
	// ErrKeyLost means that no copy of a key decrypts the data. It is a kind of ErrMissing.
	ErrKeyLost = fmt.Errorf("%w, since its encryption key is lost", ErrMissing)
	// ErrWithheld means that the data is encrypted with a key that this user may not read. It does not count as Damaged.
	ErrWithheld = errors.New("it has objects from outside its namespace, and is encrypted")
	// ErrNewerFormat means that the data has a format which this program does not know. It does not count as Damaged.
	ErrNewerFormat = errors.New("a newer Dunnage wrote it")
	// ErrNoPlaceForKey means that this user may not store a key in any of the namespaces that would keep it safe.
	ErrNoPlaceForKey = errors.New("the key cannot be stored")
)

// Damaged reports whether an error is about the stored data itself, so that reading it again would not help.
func Damaged(err error) bool { return errors.Is(err, ErrMissing) || errors.Is(err, ErrCorrupt) }

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrCorrupt, fmt.Errorf(format, args...))
}
