package backup

import (
	"os"
	"reflect"
	"testing"

	"dunnage.dev/dunnage/internal/crd/migrate/kindtest"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
)

// Every later version has to read testdata/format2.yaml as it is. It has the backup of format1.jsonl twice, with the keys:
// as a new backup is stored, and as one of format 1 is after Protect.
func TestFormat2IsRead(t *testing.T) {
	s := scene{kindtest.New(t), t}
	s.Apply(sandboxtest.Ref("v1", "Namespace", "", "golden2"))
	data, err := os.ReadFile("testdata/format2.yaml")
	s.Check(err)
	s.Apply(fixture.Objects(string(data))...)
	file, err := OpenFile(t.Context(), goldenFile)
	s.Check(err)

	for _, name := range []string{"new", file.Name} {
		b, err := Open(t.Context(), s.Cluster, "golden2", name)
		s.Check(err)
		if got := s.content(b); !reflect.DeepEqual(got, s.content(file)) || b.Omitted > 0 {
			t.Errorf("backup %s has %v", name, got)
		}
	}
}
