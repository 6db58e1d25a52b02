// Package archive reads and writes tar and zip files, within the limits on a
// source and without leaving their root.
package archive

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/limit"
)

const (
	gzipMagic = "\x1f\x8b"
	zipMagic  = "PK\x03\x04"
	tarMagic  = "ustar"
	tarOffset = 257

	// HeadBytes is how many bytes from the start of a file the function Is needs.
	HeadBytes = tarOffset + len(tarMagic) + 1
	// streamBytes leaves room for the headers of a tar that is within the limits.
	streamBytes = limit.SourceBytes + 64<<20
	linkBytes   = 4096
)

// Entry is one member of an archive.
type Entry struct {
	Path string
	Type fs.FileMode // Zero for a file, fs.ModeDir, fs.ModeSymlink or fs.ModeIrregular.
	Size int64
	Body io.Reader
	// Link is the target of a link. With the type of a file, it is a hard link.
	Link string
}

// Is reports whether a file that starts with head is an archive.
func Is(head []byte) bool {
	isTar := len(head) >= HeadBytes && bytes.HasPrefix(head[tarOffset:], []byte(tarMagic)) && head[tarOffset-1] == 0
	return isTar || bytes.HasPrefix(head, []byte(gzipMagic)) || bytes.HasPrefix(head, []byte(zipMagic))
}

// Named reports whether a file's name marks it as an archive.
func Named(name string) bool {
	name = strings.ToLower(name)
	return strings.HasSuffix(name, ".tar.gz") || slices.Contains([]string{".tgz", ".tar", ".zip"}, path.Ext(name))
}

// Each calls visit for the entries of a tar, gzipped tar or zip file.
func Each(r io.Reader, name string, visit func(Entry) error) error {
	buffered := bufio.NewReader(r)
	head, _ := buffered.Peek(len(zipMagic)) // If this fails, so does the next read.
	var err error
	switch {
	case bytes.HasPrefix(head, []byte(zipMagic)):
		err = eachOfZip(buffered, name, visit)
	case bytes.HasPrefix(head, []byte(gzipMagic)):
		var unzipped *gzip.Reader
		unzipped, err = gzip.NewReader(buffered)
		if err == nil {
			err = eachOfTar(unzipped, name, visit)
		}
	default:
		err = eachOfTar(buffered, name, visit)
	}
	for _, damage := range []error{io.ErrUnexpectedEOF, tar.ErrHeader, gzip.ErrHeader, gzip.ErrChecksum, zip.ErrFormat, zip.ErrChecksum} {
		if errors.Is(err, damage) {
			return refusal.New(code.InvalidSource, name, "is not a whole tar or zip archive: "+damage.Error(), "Download or pack it again.")
		}
	}
	return err
}

func eachOfTar(r io.Reader, name string, visit func(Entry) error) error {
	r = limit.Reader(r, name, streamBytes)
	for entries := tar.NewReader(r); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, r) // Checksums and digests are checked at the end.
			return err
		} else if err != nil {
			return err
		}
		entry := Entry{Path: header.Name, Type: fs.ModeIrregular, Size: header.Size, Body: entries, Link: header.Linkname}
		switch header.Typeflag {
		case tar.TypeXGlobalHeader:
			continue
		case tar.TypeReg, tar.TypeLink, tar.TypeGNUSparse:
			entry.Type = 0
		case tar.TypeDir:
			entry.Type = fs.ModeDir
		case tar.TypeSymlink:
			entry.Type = fs.ModeSymlink
		}
		if err := visit(entry); err != nil {
			return err
		}
	}
}

func eachOfZip(r io.Reader, name string, visit func(Entry) error) error {
	data, err := limit.ReadAll(r, name, limit.SourceBytes)
	if err != nil {
		return err
	}
	entries, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return err
	}
	for _, f := range entries.File {
		body, err := f.Open()
		if err != nil {
			return err
		}
		entry := Entry{Path: f.Name, Type: f.Mode().Type(), Size: int64(min(f.UncompressedSize64, limit.SourceBytes)), Body: body}
		if err := errors.Join(visit(entry), body.Close()); err != nil {
			return err
		}
	}
	return nil
}

// Pack returns a gzipped tar of the files. The same files always give the same bytes.
func Pack(files []folder.File) ([]byte, error) {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	entries := tar.NewWriter(zipped)
	for _, f := range files {
		if err := entries.WriteHeader(&tar.Header{Name: f.Rel, Mode: 0o644, Size: int64(len(f.Data))}); err != nil {
			return nil, err
		}
		if _, err := entries.Write(f.Data); err != nil {
			return nil, err
		}
	}
	err := errors.Join(entries.Close(), zipped.Close())
	return out.Bytes(), err
}
