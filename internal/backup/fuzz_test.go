package backup

import (
	"bytes"
	"os"
	"reflect"
	"testing"

	"dunnage.dev/dunnage/plan"
)

// An archive is refused, or a copy of it holds the same; a copy that is cut short is always refused.
func FuzzArchive(f *testing.F) {
	golden, err := os.ReadFile(goldenFile)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(golden, uint16(700))
	f.Add([]byte(`{"format":1,"backup":{}}`+"\n"+`{"kind":{"name":"a"}}`+"\n"+`{"object":[{"apiVersion":"v1","kind":"A","metadata":{"name":"a"}}]}`+"\n"+`{"end":{"objects":1}}`), uint16(47))
	f.Fuzz(func(t *testing.T, data []byte, cut uint16) {
		first, info, err := copyOf(data)
		if err != nil {
			return
		}
		second, infoAgain, err := copyOf(first)
		if err != nil || info.Objects != infoAgain.Objects || len(info.Kinds) != len(infoAgain.Kinds) {
			t.Fatalf("the copy %s has %+v, %v; want %+v", first, infoAgain, err, info)
		}
		if third, _, _ := copyOf(second); !reflect.DeepEqual(second, third) {
			t.Fatalf("%s became %s", second, third)
		}
		short := first[:int(cut)%(len(first)-1)]
		if _, _, err := copyOf(short); err == nil {
			t.Fatalf("%s is taken for whole", short)
		}
	})
}

func copyOf(archive []byte) ([]byte, plan.BackupInfo, error) {
	var out bytes.Buffer
	e := newEncoder(&out, &plan.BackupInfo{})
	if err := e.begin(); err != nil {
		return nil, plan.BackupInfo{}, err
	}
	info, err := decode(bytes.NewReader(archive), Visitor{Section: e.section, Object: e.object})
	if err == nil {
		err = e.end()
	}
	return out.Bytes(), info, err
}
