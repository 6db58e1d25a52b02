package backup

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Extension ends the name of a backup file.
const Extension = ".jsonl.gz"

func createFile(dir, name string, write func(io.Writer) error) (string, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	path := filepath.Join(dir, name+Extension)
	return path, writeFile(path, write)
}

// writeFile gives the file its name only once it is whole and on the disk.
func writeFile(path string, write func(io.Writer) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".dunnage-*.partial")
	if err != nil {
		return err
	}
	packed := gzip.NewWriter(file)
	err = write(packed)
	if err = errors.Join(err, packed.Close(), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name()) // Its name says that it is no backup.
	}
	return err
}

// OpenFile reads a backup file through once, so that damage shows before anything rests on it.
func OpenFile(ctx context.Context, path string) (*Backup, error) {
	b := &Backup{Info: Info{File: path}, read: func(_ context.Context, use func(io.Reader) error) error { return readFile(path, use) }}
	info, err := b.visit(ctx, visitor{func(*section) error { return nil }, func(views) error { return nil }})
	if err != nil {
		return nil, err
	}
	b.Info, b.File = info, path
	return b, nil
}

// ListDir is List for the backup files of a folder.
func ListDir(ctx context.Context, dir string) ([]Info, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	infos := []Info{}
	var unreadable []error
	for _, entry := range entries {
		if !IsFileName(entry.Name()) {
			continue
		}
		if b, err := OpenFile(ctx, filepath.Join(dir, entry.Name())); err != nil {
			unreadable = append(unreadable, err)
		} else {
			infos = append(infos, b.Info)
		}
	}
	slices.SortFunc(infos, byAge)
	return infos, errors.Join(unreadable...)
}

// IsFileName reports whether a name ends as that of a backup file does, packed or not.
func IsFileName(name string) bool {
	return strings.HasSuffix(strings.TrimSuffix(strings.ToLower(name), ".gz")+".gz", Extension)
}

// readFile also takes a file that someone has unpacked, or saved from an editor.
func readFile(path string, use func(io.Reader) error) error {
	if stat, err := os.Stat(path); err == nil && !stat.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	buffered := bufio.NewReader(file)
	var content io.Reader = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		if content, err = gzip.NewReader(buffered); err != nil {
			return fmt.Errorf("it is damaged: %w", err)
		}
	}
	return use(transform.NewReader(content, unicode.BOMOverride(transform.Nop)))
}
