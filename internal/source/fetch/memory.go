package fetch

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"path"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/archive"
	"dunnage.dev/dunnage/internal/source/folder"
)

// FromMemory writes files to disk as if they had been downloaded, and returns their folder and their digest.
// An archive among them is unpacked in its folder, unless that folder is a chart's charts/.
func (f *Fetcher) FromMemory(name string, files []folder.File) (p folder.Path, resolved string, err error) {
	sum := sha256.New()
	for _, file := range files {
		sum.Write(fmt.Appendf(nil, "%q %x\n", file.Rel, sha256.Sum256(file.Data)))
	}
	resolved = fmt.Sprintf("sha256:%x", sum.Sum(nil))
	if len(files) == 1 && path.Dir(files[0].Rel) == "." && archive.Is(files[0].Data) {
		p, err = f.unpack(bytes.NewReader(files[0].Data), name, "")
		return p, resolved, err
	}
	if p, err = f.newFolder(name); err != nil {
		return p, "", err
	}
	return p, resolved, archive.Unpack(p, "", func(visit func(archive.Entry) error) error {
		seen := map[string]bool{}
		once := func(e archive.Entry) error {
			if seen[e.Path] && !e.Type.IsDir() {
				return refusal.New(code.InvalidSource, name, fmt.Sprintf("contains %q twice", e.Path), "Rename one, or put it in another folder.")
			}
			seen[e.Path] = true
			return visit(e)
		}
		for _, file := range files {
			if err := eachEntryOf(file, name, once); err != nil {
				return err
			}
		}
		return nil
	})
}

func eachEntryOf(file folder.File, name string, visit func(archive.Entry) error) error {
	dir, body := path.Dir(file.Rel), bytes.NewReader(file.Data)
	if !archive.Named(file.Rel) || path.Base(dir) == "charts" {
		return visit(archive.Entry{Path: file.Rel, Size: body.Size(), Body: body})
	}
	return archive.Each(body, folder.Below(name, file.Rel), func(e archive.Entry) error {
		e.Path = path.Join(dir, e.Path)
		if e.Type == 0 && e.Link != "" {
			e.Link = path.Join(dir, e.Link)
		}
		return visit(e)
	})
}
