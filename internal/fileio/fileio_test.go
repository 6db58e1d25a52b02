package fileio

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func TestText(t *testing.T) {
	for data, want := range map[string]string{
		"":                      "",
		"é\r\n":                 "é\r\n",
		"\ufeffé":               "é",
		"\xff\xfea\x00\xe9\x00": "aé",
		"\xfe\xff\x00a\x00\xe9": "aé",
		"\xff\xfea\x00b":        "a\ufffd",
		"caf\xe9":               "caf\xe9",
	} {
		if got := string(Text([]byte(data))); got != want {
			t.Errorf("Text(%q) = %q, want %q", data, got, want)
		}
		if got, err := io.ReadAll(TextReader(strings.NewReader(data))); string(got) != want || err != nil {
			t.Errorf("TextReader(%q) gives %q and %v, want %q", data, got, err, want)
		}
	}
}

func TestAFailedWriteLeavesOnlyTheOldFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	for _, content := range []string{"first", "second"} {
		if err := Replace(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	errFull := errors.New("the disk is full")
	err := ReplaceSynced(path, 0o600, func(w io.Writer) error {
		_, _ = io.WriteString(w, "half")
		return errFull
	})
	if !errors.Is(err, errFull) {
		t.Errorf("got the error %v", err)
	}
	if data, _ := os.ReadFile(path); string(data) != "second" {
		t.Errorf("the file contains %q", data)
	}
	entries, _ := os.ReadDir(dir)
	if len(entries) != 1 {
		t.Fatalf("the folder contains %v", entries)
	}
	if info, _ := entries[0].Info(); info.Mode() != 0o644 && runtime.GOOS != "windows" {
		t.Errorf("the file's mode is %v", info.Mode())
	}
}
