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
	"dunnage.dev/dunnage/plan"
)

// Backup is a backup that can be read, any number of times, an object at a time.
type Backup struct {
	plan.BackupInfo
	read func(context.Context, func(io.Reader) error) error
	// omission is why objects were left out.
	omission error
}

// noteOmitted records why objects were left out. A key that is lost matters more than one that this user may not read.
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

// Visit reads the archive. It passes on a visitor's error as it is.
func (b *Backup) Visit(ctx context.Context, v Visitor) (info plan.BackupInfo, err error) {
	var stopped error
	watched := Visitor{
		Section: func(s *Section) error {
			stopped = v.Section(s)
			return stopped
		},
		Object: func(all Views) error {
			stopped = context.Cause(ctx)
			if stopped == nil {
				stopped = v.Object(all)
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
// Of an object that was saved in several versions, it gives the view that has a value which the other views lack.
func (b *Backup) Each(ctx context.Context, fn func(*unstructured.Unstructured) error) error {
	var versions *Converter
	_, err := b.Visit(ctx, Visitor{
		Section: func(s *Section) error {
			versions = ConverterOf(s.CRD)
			if s.CRD == nil {
				return nil
			}
			content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(s.CRD)
			if err != nil {
				return err
			}
			return fn(&unstructured.Unstructured{Object: content})
		},
		Object: func(all Views) error { return fn(versions.Fullest(all)[0]) },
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
