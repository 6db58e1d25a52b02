// Package limit states how large a source may be. docs/sources.md lists the same figures.
package limit

import (
	"fmt"
	"io"

	"dunnage.dev/dunnage/internal/code"
	"dunnage.dev/dunnage/internal/source/refusal"
)

// The limits on a source.
const (
	DocumentBytes = 16 << 20  // One YAML document or JSON value.
	FileBytes     = 64 << 20  // One file, or standard input.
	SourceBytes   = 256 << 20 // All files of a source; also one download.
	Files         = 50_000    // Entries of a folder or archive, at all depths.
	FolderDepth   = 64        // Folders within folders.
	ValueDepth    = 200       // Maps and lists within one another.

	// Aliases may expand YAML to AliasFactor times its size, plus AliasBytes.
	AliasFactor = 10
	AliasBytes  = 1 << 20
)

// Hint is the next move for input that is past a limit.
const Hint = "Name a smaller source, or split this one into several."

// Exceeded returns the refusal of something that is past a limit.
func Exceeded(name, format string, args ...any) error {
	return refusal.New(code.LimitExceeded, name, fmt.Sprintf(format, args...), Hint)
}

// TooLarge returns the refusal of something with more than maxBytes.
func TooLarge(name string, maxBytes int64) error {
	return Exceeded(name, "is larger than the limit of %d MiB", maxBytes>>20)
}

// ReadAll reads r to its end, and refuses it once it passes maxBytes.
func ReadAll(r io.Reader, name string, maxBytes int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxBytes+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > maxBytes {
		return nil, TooLarge(name, maxBytes)
	}
	return data, nil
}

// Tally counts the entries and bytes of one source.
type Tally struct {
	Source string // The name of the source, for the refusal.
	files  int
	bytes  int64
}

// Add counts one entry at a depth of folders, before it is read, and refuses
// it if that passes a limit.
func (t *Tally) Add(name string, depth int, size int64) error {
	t.files++
	t.bytes += size
	switch {
	case size > FileBytes:
		return TooLarge(name, FileBytes)
	case depth > FolderDepth:
		return Exceeded(t.Source, "has folders nested deeper than the limit of %d", FolderDepth)
	case t.files > Files:
		return Exceeded(t.Source, "has more files than the limit of %d", Files)
	case t.bytes > SourceBytes:
		return TooLarge(t.Source, SourceBytes)
	}
	return nil
}
