package image

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"dunnage.dev/dunnage/internal/fileio"
)

const (
	lockSuffix = ".lock"
	// sizeFile is written last and removed first, so an entry without it is what a killed run left. Its time is
	// that of the last use.
	sizeFile  = "size"
	lockRetry = 50 * time.Millisecond
)

// cache is a folder of unpacked images. Each has a folder and a lock file. A run shares the lock while it uses
// the image, and needs it alone to write or remove the image. The system frees the locks of a run that is killed.
//
// It keeps whole images, so a layer that two images share is pulled and stored twice. In return an entry depends on no
// other and can be removed alone, and whiteouts are applied once, with no mount.
type cache struct {
	dir      string
	maxBytes int64
}

// get returns the root folder of an image, which stays until hold is closed. If the cache lacks the image, fill
// writes it and returns its size.
func (c cache) get(ctx context.Context, id string, fill func(root string) (int64, error)) (root string, hold *os.File, err error) {
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return "", nil, fmt.Errorf("make the cache of images: %w", err)
	}
	entry := filepath.Join(c.dir, id)
	root = filepath.Join(entry, "root")
	for {
		if hold, err = tryLock(entry+lockSuffix, false); err != nil {
			return "", nil, err
		}
		if hold != nil {
			if os.Chtimes(filepath.Join(entry, sizeFile), time.Time{}, time.Now()) == nil {
				c.trim()
				return root, hold, nil
			}
			_ = hold.Close()
			filled, err := tryFill(entry, root, fill)
			if err != nil {
				return "", nil, err
			}
			if filled {
				continue
			}
		}
		select {
		case <-ctx.Done():
			return "", nil, ctx.Err()
		case <-time.After(lockRetry):
		}
	}
}

// tryFill writes an entry, unless another run has its lock.
func tryFill(entry, root string, fill func(root string) (int64, error)) (filled bool, err error) {
	lock, err := tryLock(entry+lockSuffix, true)
	if lock == nil {
		return false, err
	}
	defer func() { _ = lock.Close() }()
	if _, err := os.Stat(filepath.Join(entry, sizeFile)); !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	// The mode is set apart from the user's umask.
	if err := errors.Join(os.RemoveAll(entry), os.MkdirAll(root, 0o755), os.Chmod(root, 0o755)); err != nil {
		return false, err
	}
	size, err := fill(root)
	if err == nil {
		err = fileio.Replace(filepath.Join(entry, sizeFile), []byte(strconv.FormatInt(size, 10)), 0o600)
	}
	if err != nil {
		_ = remove(entry) // Else the next trim removes it.
		return false, err
	}
	return true, nil
}

// trim removes what killed runs left, and then the images that were used longest ago, until the cache is within its
// bound. It leaves what is in use, and what it cannot remove: neither is a reason to fail a pull.
func (c cache) trim() {
	type usage struct {
		entry string
		bytes int64
		used  time.Time // Zero if the entry is not complete.
	}
	var all []usage
	var total int64
	listed, _ := os.ReadDir(c.dir)
	for _, file := range listed {
		if id, ok := strings.CutSuffix(file.Name(), lockSuffix); ok {
			u := usage{entry: filepath.Join(c.dir, id)}
			u.bytes, u.used = readUsage(u.entry)
			all, total = append(all, u), total+u.bytes
		}
	}
	slices.SortFunc(all, func(a, b usage) int { return a.used.Compare(b.used) })
	for _, u := range all {
		if total <= c.maxBytes && !u.used.IsZero() {
			return
		}
		lock, _ := tryLock(u.entry+lockSuffix, true)
		if lock == nil {
			continue
		}
		// Another run may have finished or used the entry since it was listed.
		if _, used := readUsage(u.entry); used.Equal(u.used) && remove(u.entry) == nil {
			total -= u.bytes
		}
		_ = lock.Close()
	}
}

func readUsage(entry string) (bytes int64, used time.Time) {
	path := filepath.Join(entry, sizeFile)
	info, err := os.Stat(path)
	if err != nil {
		return 0, time.Time{}
	}
	text, _ := os.ReadFile(path)
	bytes, _ = strconv.ParseInt(string(text), 10, 64)
	return bytes, info.ModTime()
}

// remove deletes an entry whose lock the caller has alone.
func remove(entry string) error {
	for _, path := range []string{filepath.Join(entry, sizeFile), entry, entry + lockSuffix} {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	return nil
}
