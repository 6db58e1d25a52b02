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

	"dunnage.dev/dunnage/internal/fileio"
	"dunnage.dev/dunnage/plan"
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

// writeFile compresses an archive into a file that only its owner can read. The file gets its name once it is whole and on the disk.
func writeFile(path string, write func(io.Writer) error) error {
	return fileio.ReplaceSynced(path, 0o600, func(file io.Writer) error {
		packed := gzip.NewWriter(file)
		err := write(packed)
		return errors.Join(err, packed.Close())
	})
}

// OpenFile reads a backup file through once, so that damage shows before anything rests on it.
func OpenFile(ctx context.Context, path string) (*Backup, error) {
	b := &Backup{BackupInfo: plan.BackupInfo{File: path}}
	b.read = func(_ context.Context, use func(io.Reader) error) error { return readFile(path, use) }
	info, err := b.Visit(ctx, Visitor{func(*Section) error { return nil }, func(Views) error { return nil }})
	if err != nil {
		return nil, err
	}
	b.BackupInfo, b.File = info, path
	return b, nil
}

// ListDir is List for the backup files of a folder.
func ListDir(ctx context.Context, dir string) ([]plan.BackupInfo, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	infos := []plan.BackupInfo{}
	var unreadable []error
	for _, entry := range entries {
		if !IsFileName(entry.Name()) {
			continue
		}
		if b, err := OpenFile(ctx, filepath.Join(dir, entry.Name())); err != nil {
			unreadable = append(unreadable, err)
		} else {
			infos = append(infos, b.BackupInfo)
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
		content, err = gzip.NewReader(buffered)
		if err != nil {
			return fmt.Errorf("it is damaged: %w", err)
		}
	}
	return use(fileio.TextReader(content))
}
