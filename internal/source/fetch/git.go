package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/archive"
	"dunnage.dev/dunnage/internal/source/limit"
)

// clone writes the files of one commit, and returns the part that the location names.
func (f *Fetcher) clone(ctx context.Context, location string) (download, error) {
	remote, sub, ref, err := repository(location)
	if err != nil {
		return download{}, err
	}
	endpoint, err := transport.NewEndpoint(remote)
	if err != nil {
		return download{}, errors.New("it is not a valid URL") // The cause may quote a password.
	}
	commit, closer, err := f.commit(ctx, endpoint, ref)
	if err != nil {
		return download{}, err
	}
	defer func() { _ = closer.Close() }()
	dir, err := f.newFolder(Redact(location))
	if err != nil {
		return download{}, err
	}
	files, err := commit.Files()
	if err != nil {
		return download{}, err
	}
	err = archive.Unpack(dir, sub, func(visit func(archive.Entry) error) error {
		return files.ForEach(func(file *object.File) error {
			body, err := file.Reader()
			if err != nil {
				return err
			}
			entry := archive.Entry{Path: file.Name, Size: file.Size, Body: body}
			if file.Mode == filemode.Symlink {
				entry.Type = fs.ModeSymlink
			}
			return errors.Join(visit(entry), body.Close(), ctx.Err())
		})
	})
	if err != nil {
		return download{}, err
	}
	p, err := part(dir, sub)
	return download{p, commit.Hash.String()}, err
}

// commit returns the commit that ref names, which can be read until the closer is called.
func (f *Fetcher) commit(ctx context.Context, endpoint *transport.Endpoint, ref string) (*object.Commit, io.Closer, error) {
	if endpoint.Protocol == "file" {
		if f.Confined() {
			return nil, nil, refusal.New(code.SourceForbidden, endpoint.String(),
				"is a repository on disk, and the controller reads no file of its own", "Give the repository's URL.")
		}
		local, err := git.PlainOpenWithOptions(endpoint.Path, &git.PlainOpenOptions{EnableDotGitCommonDir: true})
		if err != nil {
			return nil, nil, err
		}
		hash, err := resolve(local.Storer, ref)
		if err != nil {
			return nil, nil, err
		}
		commit, err := peel(local.Storer, hash)
		return commit, io.NopCloser(nil), err
	}
	// Several bases of one repository at one ref share its objects.
	objects, err := f.once(endpoint.String()+"\x00git\x00"+ref, Redact(endpoint.String()), func() (download, error) {
		dir, err := f.newFolder("")
		if err != nil {
			return download{}, err
		}
		storage := openObjects(dir.Disk)
		hash, err := f.receive(ctx, endpoint, ref, storage, limit.Stall)
		if !plumbing.IsHash(ref) { // A commit cannot move.
			f.Probes = append(f.Probes, Probe{Source: f.Source, Was: hash.String(), Git: &gitProbe{endpoint, ref}})
		}
		return download{dir, hash.String()}, errors.Join(err, storage.Close())
	})
	if err != nil {
		return nil, nil, err
	}
	storage := openObjects(objects.Disk)
	commit, err := peel(storage, plumbing.NewHash(objects.resolved))
	if err != nil {
		return nil, nil, errors.Join(err, storage.Close())
	}
	return commit, storage, nil
}

func openObjects(dir string) *filesystem.Storage {
	const streamedAbove = 1 << 20
	options := filesystem.Options{KeepDescriptors: true, LargeObjectThreshold: streamedAbove}
	return filesystem.NewStorageWithOptions(osfs.New(dir), cache.NewObjectLRUDefault(), options)
}

// resolve returns the object that a branch, a tag or a full commit hash names. An ambiguous name is resolved as git does.
func resolve(refs storer.ReferenceStorer, ref string) (plumbing.Hash, error) {
	if plumbing.IsHash(ref) {
		return plumbing.NewHash(ref), nil
	}
	names := []string{ref, "refs/" + ref, "refs/tags/" + ref, "refs/heads/" + ref}
	if ref == "" {
		names = []string{"HEAD"}
	}
	for _, name := range names {
		if name != "HEAD" && !strings.HasPrefix(name, "refs/") {
			continue
		}
		if found, err := storer.ResolveReference(refs, plumbing.ReferenceName(name)); err == nil {
			return found.Hash(), nil
		}
	}
	return plumbing.ZeroHash, fmt.Errorf("it has no branch or tag %q; a commit needs its full hash", names[0])
}

// peel follows annotated tags to their commit.
func peel(objects storer.EncodedObjectStorer, hash plumbing.Hash) (*object.Commit, error) {
	if tag, err := object.GetTag(objects, hash); err == nil {
		return peel(objects, tag.Target)
	}
	commit, err := object.GetCommit(objects, hash)
	if errors.Is(err, plumbing.ErrObjectNotFound) {
		err = fmt.Errorf("it has no commit %s", hash)
	}
	return commit, err
}
