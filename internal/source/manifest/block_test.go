package manifest

import (
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"dunnage.dev/dunnage/internal/source/blockyaml"
)

// blockDocuments are those that package blockyaml has to read by itself.
func blockDocuments() []string {
	return []string{
		"a: 1\nb: -2\nc: 1.5\nd: 0x1f\ne: 1e3\nf: 017\ng: 1.2.3\nh: 100m\ni: --flag\nj: 2001-01-02\nk: 99999999999999999999\n",
		"a: yes\nb: Off\nc: ~\nd:\ne: nullable\n'on': \"no\"\n\"8080\": x\nf : g\n",
		"# top\nlist:\n- a: 1 # one\n  b:\n    - - x\n      - {}\n    -\n    -   []\n\n  # between\n- http://a/b#c\n-\n  d: e\nlast: x\n",
		"plain: one\n  two\n\n  - three\nnext:\n  four\n  five # end\n",
		"single: 'it''s  \n  folded\n\n  twice'\ndouble: \"a\\n\\\"b\\\" \\\n  \\ c \\u00e9\\xe9\"\nempty: ''\n",
		"clip: |\n  a\n   b\n\n  \tc\n\nstrip: |-\n  # d\nkeep: |+\n  e\n\n\n# comment\nfold: >-\n  f\n  g\n\n  h\n    i\n  j\nlist:\n- |\n  k é\n",
		"  indented: 1\n  too: 2\n",
	}
}

// otherDocuments have a mistake, or something that only the full parser knows.
func otherDocuments() []string {
	return []string{
		"a: 1\na: 2\n", "on: push\n", "1: a\n", "a: &x 1\nb: *x\n", "a: !!str 1\n", "a: [1]\n", "<<: {}\n", "- a\n", "text\n", "a: .inf\n",
		"a: b: c\n", "a: 1\n b: 2\n", " a: 1\nb: 2\n", "a:\n\tb: 1\n", "a: 'open\n", "a: \"\\q\"\n", "a: 'b' c\n", "a: - b\n", "a: 1\n- b\n",
		"a: |2\n   b\n", "a: |\nb: 1\n", "a: b # c\n  d\n", "a: \x01\n", "a: b\u2028c\n", "\u00a0a: 1\n", "a: 1\n---\nb: 2\n", "a: 1",
		"a:\n" + strings.Repeat("- ", 300) + "b\n", strings.Repeat("k", 2000) + ": 1\n",
	}
}

// compareReaders fails unless the full parser agrees with what package blockyaml has read. It reports whether that has read the text.
func compareReaders(t *testing.T, text []byte) bool {
	t.Helper()
	block, ok := blockyaml.Read(text, resolveScalar)
	if !ok {
		return false
	}
	d := &document{file: &File{}, text: text, start: 1}
	want, size, _ := d.readFully()
	if len(d.findings) > 0 || !reflect.DeepEqual(want, any(block.Fields)) || size != block.Size {
		t.Fatalf("%.500q gives %#.100v of size %d; the full parser gives %#.100v of size %d, and %v",
			text, block.Fields, block.Size, want, size, d.findings)
	}
	return true
}

func TestOnlyUnusualDocumentsNeedTheFullParser(t *testing.T) {
	for _, text := range blockDocuments() {
		if !compareReaders(t, []byte(text)) {
			t.Errorf("%q needs the full parser", text)
		}
	}
	for _, text := range otherDocuments() {
		if compareReaders(t, []byte(text)) {
			t.Errorf("%q was read without the full parser", text)
		}
	}
}

func FuzzBlockYAML(f *testing.F) {
	for _, text := range append(blockDocuments(), otherDocuments()...) {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) { compareReaders(t, text) })
}

func TestBothReadersAgreeOnPublishedManifests(t *testing.T) {
	corpus := os.Getenv("DUNNAGE_CORPUS")
	if corpus == "" {
		t.Skip("DUNNAGE_CORPUS is not set")
	}
	read, all := 0, 0
	err := filepath.WalkDir(corpus, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || filepath.Ext(name) != ".yaml" || strings.Contains(name, "templates") {
			return err
		}
		data, err := os.ReadFile(name)
		for _, d := range split(&File{Name: name, Data: data}, len(data)) {
			all += len(d.text)
			if compareReaders(t, d.text) {
				read += len(d.text)
			}
		}
		return err
	})
	if err != nil || read < all/2 {
		t.Fatalf("%d of %d bytes were read without the full parser: %v", read, all, err)
	}
	t.Logf("%d of %d bytes were read without the full parser", read, all)
}
