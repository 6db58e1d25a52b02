package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"dunnage.dev/dunnage/internal/release/blob"
)

// Backup is a backup that can be read, any number of times, an object at a time.
type Backup struct {
	Info
	read func(context.Context, func(io.Reader) error) error
	// omission is why objects were left out.
	omission error
}

// noteOmitted lets a lost key outweigh one that this user merely may not read.
func (b *Backup) noteOmitted(count int, cause error) {
	b.Omitted = count
	if !errors.Is(b.omission, blob.ErrKeyLost) {
		b.omission = cause
	}
}

// Omission says which objects were left out when the backup was read, or is nil if none were.
// It is a blob.ErrKeyLost if they are lost, and a blob.ErrWithheld if another user could read them.
func (b *Backup) Omission() error {
	if b.omission == nil {
		return nil
	}
	return fmt.Errorf("backup %s is read without %d of its %d objects: %w", b.Location(), b.Omitted, b.Objects, b.omission)
}

// visit reads the archive. It passes on a visitor's error as it is.
func (b *Backup) visit(ctx context.Context, v visitor) (info Info, err error) {
	var stopped error
	watched := visitor{
		section: func(s *section) error { stopped = v.section(s); return stopped },
		object: func(all views) error {
			if stopped = context.Cause(ctx); stopped == nil {
				stopped = v.object(all)
			}
			return stopped
		},
	}
	err = b.read(ctx, func(r io.Reader) (err error) {
		info, err = decode(r, watched)
		return err
	})
	if err != nil && stopped == nil {
		return info, fmt.Errorf("read backup %s: %w", b.Location(), err)
	}
	return info, stopped
}

// Each calls fn with each CRD, followed by its objects, as the server gave them.
// Of an object that was saved in several versions, it gives the one that has a value which the others lack.
func (b *Backup) Each(ctx context.Context, fn func(*unstructured.Unstructured) error) error {
	var versions *converter
	_, err := b.visit(ctx, visitor{
		section: func(s *section) error {
			versions = converterOf(s.CRD)
			if s.CRD == nil {
				return nil
			}
			content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(s.CRD)
			if err != nil {
				return err
			}
			return fn(&unstructured.Unstructured{Object: content})
		},
		object: func(all views) error { return fn(versions.fullest(all)[0]) },
	})
	return err
}

// Export copies the backup to a new file that only its owner can read.
func (b *Backup) Export(ctx context.Context, path string) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("export to %s: %w", path, os.ErrExist)
	}
	err := writeFile(path, func(w io.Writer) error {
		return b.read(ctx, func(r io.Reader) error {
			_, err := io.Copy(w, r)
			return err
		})
	})
	if err != nil {
		return fmt.Errorf("export to %s: %w", path, err)
	}
	return nil
}
