// Package stored_test guards the promise that what a release stored opens in every later one.
package stored_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"path"
	"testing"

	"dunnage.dev/dunnage/internal/cli/planfile"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/release/store"
	"dunnage.dev/dunnage/internal/test/compat"
)

func TestCompatibility(t *testing.T) {
	s := compat.Surface{}
	s.JSON("record", record.Record{})
	s.JSON("record's manifest", store.Manifest{})
	s.JSON("saved plan", planfile.File{})
	s.JSON("stack's saved plan", planfile.Stack{})
	s.Add("field managers", meta.Manager, meta.ClaimManager)
	s.Constants(t, "labels and annotations", "internal", `= "((?:\w+\.)?dunnage\.dev/[a-z-]*)"`)

	// The tests of each format open these golden files. One that was written anew would prove nothing. Its folder may change.
	for _, file := range compat.Files(t, "internal", "format[0-9]*") {
		if path.Ext(file.Path) == ".go" {
			continue // The code that reads a format may change.
		}
		checksum := sha256.Sum256(bytes.ReplaceAll(file.Data, []byte("\r"), nil))
		s.Add("golden file "+path.Base(file.Path), fmt.Sprintf("sha256:%x", checksum))
	}
	s.Keep(t)
}
