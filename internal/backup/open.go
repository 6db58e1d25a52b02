package backup

import (
	"context"
	"fmt"
	"io"
	"os"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Backup is a backup that can be read, any number of times, an object at a time.
type Backup struct {
	Info
	read func(context.Context, func(io.Reader) error) error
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
