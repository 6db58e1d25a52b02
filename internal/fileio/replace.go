package fileio

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Replace creates or replaces a file atomically: a reader sees the old content or the new, and never a part of it.
// The file's folder must exist. The umask does not apply to perm.
func Replace(path string, data []byte, perm fs.FileMode) error {
	return replace(path, perm, func(file *os.File) error {
		_, err := file.Write(data)
		return err
	})
}

// ReplaceSynced is Replace for content that is streamed, and that must be on the disk before the file gets its name.
func ReplaceSynced(path string, perm fs.FileMode, write func(io.Writer) error) error {
	return replace(path, perm, func(file *os.File) error {
		if err := write(file); err != nil {
			return err
		}
		return file.Sync()
	})
}

func replace(path string, perm fs.FileMode, fill func(*os.File) error) error {
	const private = 0o600 // The mode that CreateTemp gives.

	// If the process is killed, the name keeps the leftover from being read as a manifest or a backup.
	file, err := os.CreateTemp(filepath.Dir(path), ".dunnage-*.partial")
	if err != nil {
		return err
	}
	err = fill(file)
	if err == nil && perm != private { // Some network file systems refuse every chmod.
		err = file.Chmod(perm)
	}
	err = errors.Join(err, file.Close())
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}
