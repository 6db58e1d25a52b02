// Package limit states how large a source may be. docs/reference/sources.md lists the same figures.
package limit

import (
	"fmt"
	"io"
	"time"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
)

// The limits on a source.
const (
	DocumentBytes = 16 << 20  // One YAML document or JSON value.
	Separators    = 2_000_000 // Commas, colons, dashes and opening brackets in one of those.
	Documents     = 100_000   // Documents of a source; also items of a list.
	FileBytes     = 64 << 20  // One file, or standard input.
	SourceBytes   = 256 << 20 // All files of a source; also one download.
	Files         = 50_000    // Entries of a folder or archive, at all depths.
	FolderDepth   = 64        // Folders within folders.
	ValueDepth    = 200       // Maps and lists within one another.
	Nesting       = 16        // Charts within charts, and dunnage.yaml files that name one another.
	Downloads     = 200       // Files, repositories and artifacts that one load fetches.

	// Stall is how long a server may send nothing.
	Stall = time.Minute

	// Aliases may expand YAML to AliasFactor times its size, plus AliasBytes.
	AliasFactor = 10
	AliasBytes  = 1 << 20
)

// Hint is the hint of a finding about input that is past a limit.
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
	data, err := io.ReadAll(Reader(r, name, maxBytes))
	if err != nil {
		return nil, err
	}
	return data, nil
}

// Reader returns a reader that refuses r once it passes maxBytes.
func Reader(r io.Reader, name string, maxBytes int64) io.Reader {
	return &reader{io.LimitedReader{R: r, N: maxBytes + 1}, TooLarge(name, maxBytes)}
}

type reader struct {
	rest    io.LimitedReader
	refusal error
}

func (r *reader) Read(p []byte) (int, error) {
	n, err := r.rest.Read(p)
	if r.rest.N == 0 {
		return n, r.refusal
	}
	return n, err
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
