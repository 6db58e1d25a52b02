package backup

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"dunnage.dev/dunnage/internal/crd/migrate/kindtest"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

// Every later version has to read testdata/format1.* as they are. They hold one
// backup, as a file and as Secrets.
const (
	goldenFile    = "testdata/format1.jsonl"
	goldenSecrets = "testdata/format1.yaml"
)

func TestFormat1IsReadAlikeFromSecretsAndFromAFile(t *testing.T) {
	s := scene{kindtest.New(t), t}
	s.Load(goldenSecrets)
	b, err := Open(t.Context(), s.Cluster, s.Namespace, s.listed()[0])
	s.Check(err)
	file, err := OpenFile(t.Context(), goldenFile)
	s.Check(err)
	parent := sandboxtest.Ref("golden.example.com/v1", "Thing", "golden", "parent")
	s.want(parent, []any{headerOf(b.BackupInfo), b.Kinds, b.Objects, s.content(b)}, []any{headerOf(file.BackupInfo), file.Kinds, 2, s.content(file)})
	s.want(parent, b.Release.String()+": "+b.Reason, "golden/shop: before an upgrade")
}

// This one has what the others lack: no release, an unread version, an object in two versions, and a built-in kind.
func TestFormat1IsReadWithEveryView(t *testing.T) {
	b, err := OpenFile(t.Context(), "testdata/format1-views.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	_, err = b.Visit(t.Context(), Visitor{
		Section: func(s *Section) error {
			got = append(got, fmt.Sprintf("%s %t %v", s.Name, s.CRD != nil, s.Unread))
			return nil
		},
		Object: func(all Views) error {
			for _, view := range all {
				got = append(got, fmt.Sprintf("%s %s %v", view.GetAPIVersion(), view.GetName(), view.Object["spec"]))
			}
			return nil
		},
	})
	want := []string{"things.golden.example.com true [v0]", "golden.example.com/v2 a map[exact:4611686018427387905]", "golden.example.com/v1 a map[text:<é>]",
		"configmaps false []", "v1 b <nil>"}
	if err != nil || !reflect.DeepEqual(got, want) || b.Objects != 2 {
		t.Errorf("got %q of %d objects, %v", got, b.Objects, err)
	}
}

func TestALaterFormatIsRefusedButCanBeDeleted(t *testing.T) {
	s := newScene(t)
	readable, later := s.backUp(), s.backUp()
	s.EditSecret("dunnage.backup."+later.Name, func(data map[string][]byte) { data["format"] = []byte("3") })
	_, err := Open(t.Context(), s.Cluster, s.Namespace, later.Name)
	s.WantError(err, "format 3", "upgrade Dunnage")
	infos, err := List(t.Context(), s.Cluster, s.Namespace)
	if s.WantError(err, later.Name); len(infos) != 1 || infos[0].Name != readable.Name {
		t.Errorf("listed %v", infos)
	}
	s.Check(Delete(t.Context(), s.Cluster, s.Namespace, later.Name))
}

func TestFilesAsUsersHaveThem(t *testing.T) {
	data, err := os.ReadFile(goldenFile)
	if err != nil {
		t.Fatal(err)
	}
	text := string(data)
	lines := strings.SplitAfter(text, "\n")
	packed := pack(t, text)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	clean, err := OpenFile(t.Context(), goldenFile)
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct{ content, want string }{
		"packed":            {packed, ""},
		"BOM and CRLF":      {"\ufeff" + strings.ReplaceAll(text, "\n", "\r\n\r\n"), ""},
		"UTF-16":            {utf16, ""},
		"no last newline":   {strings.TrimSpace(text), ""},
		"empty":             {"", "not a backup"},
		"YAML":              {"apiVersion: v1\nkind: Secret\n", "not a backup"},
		"other JSON":        {`{"kind":"List"}`, "not a backup"},
		"later format":      {`{"format":2,"backup":[]}`, "upgrade Dunnage"},
		"cut after a line":  {strings.Join(lines[:3], ""), "cut off"},
		"cut in a line":     {text[:len(text)/2], "damaged at line"},
		"packed and cut":    {packed[:len(packed)/2], "cut off"},
		"no checksum":       {packed[:len(packed)-4], "cut off"},
		"wrong checksum":    {packed[:len(packed)-8] + "12345678", "checksum"},
		"object removed":    {strings.Replace(text, lines[2], "", 1), "1 of its 2 objects"},
		"kind removed":      {strings.Replace(text, lines[1], "", 1), "damaged at line 2"},
		"object of nothing": {strings.Replace(text, lines[2], `{"object":[null]}`+"\n", 1), "damaged at line 3"},
		"two in one":        {text + text, "damaged at line 6"},
		"endless line":      {pack(t, strings.Repeat("x", maxLine+1)), "more than 32 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "backup")
			if err := os.WriteFile(path, []byte(c.content), 0o600); err != nil {
				t.Fatal(err)
			}
			b, err := OpenFile(t.Context(), path)
			if c.want == "" && (err != nil || headerOf(b.BackupInfo) != headerOf(clean.BackupInfo) || !reflect.DeepEqual(b.Kinds, clean.Kinds)) {
				t.Errorf("got %+v, %v", b, err)
			}
			if c.want != "" && (err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), path)) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func pack(t *testing.T, text string) string {
	t.Helper()
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, err := io.WriteString(w, text)
	if err = errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return b.String()
}
