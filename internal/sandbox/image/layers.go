package image

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

const (
	progressPeriod = 3 * time.Second
	bufferBytes    = 256 << 10
	// maxWindowBytes bounds the memory that a layer in zstd may ask for.
	maxWindowBytes = 128 << 20

	gzipMagic  = "\x1f\x8b"
	zstdMagic  = "\x28\xb5\x2f\xfd"
	magicBytes = len(zstdMagic)
)

// unpack applies an image's layers to an empty folder, and returns how much of the disk they may take.
func (s *Store) unpack(ctx context.Context, name, dir string, layers []layer, digests []v1.Hash) (int64, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return 0, err
	}
	defer func() { _ = root.Close() }()
	files := &tree{root: root, limits: s.options.Limits, leftOut: map[string]bool{}}
	progress := &meter{Progress: Progress{Image: name}, tell: s.options.OnProgress}
	for _, l := range layers {
		progress.Total += max(0, l.size)
		if max(l.size, progress.Total) > files.limits.Bytes {
			return 0, tooLarge(files.limits.Bytes)
		}
	}
	progress.report()
	for i, l := range layers {
		if err := files.addLayer(ctx, l, digests[i], progress); err != nil {
			return 0, fmt.Errorf("layer %d of %d: %w", i+1, len(layers), err)
		}
	}
	progress.Done = true
	progress.report()
	const block = 4096
	return files.bytes + files.entries*block, nil
}

// addLayer applies one layer, and checks it against the digest that the image's configuration gives for it.
func (t *tree) addLayer(ctx context.Context, l layer, digest v1.Hash, progress *meter) error {
	stored, err := l.open()
	if err != nil {
		return err
	}
	defer func() { _ = stored.Close() }()
	plain, release, err := decompress(io.TeeReader(stored, progress))
	if err != nil {
		return err
	}
	defer release()
	sum := sha256.New()
	archive := io.TeeReader(plain, writerFunc(func(p []byte) (int, error) {
		t.streamed += int64(len(p))
		if t.streamed > t.limits.Bytes {
			return 0, tooLarge(t.limits.Bytes)
		}
		if ctx.Err() != nil {
			return 0, ctx.Err()
		}
		return sum.Write(p)
	}))
	if err := t.apply(archive); err != nil {
		return err
	}
	// The digest also covers the padding after the archive's last entry.
	if _, err := io.Copy(io.Discard, archive); err != nil {
		return err
	}
	if digest != (v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(sum.Sum(nil))}) {
		return fmt.Errorf("its content does not match the digest %s", digest)
	}
	return nil
}

func tooLarge(maxBytes int64) error {
	return fmt.Errorf("the image is larger than the limit of %d MiB", maxBytes>>20)
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// meter counts the bytes that are written to it, and reports them now and then.
type meter struct {
	Progress
	tell func(Progress)
	told time.Time
}

func (m *meter) Write(p []byte) (int, error) {
	m.Read += int64(len(p))
	if time.Since(m.told) > progressPeriod {
		m.report()
	}
	return len(p), nil
}

func (m *meter) report() {
	m.told = time.Now()
	if m.tell != nil {
		m.tell(m.Progress)
	}
}

func isCompressed(head []byte) bool {
	return bytes.HasPrefix(head, []byte(gzipMagic)) || bytes.HasPrefix(head, []byte(zstdMagic))
}

// decompress goes by the first bytes, since media types are often wrong. Call release when done.
func decompress(stored io.Reader) (plain io.Reader, release func(), err error) {
	buffered := bufio.NewReaderSize(stored, bufferBytes)
	head, err := buffered.Peek(magicBytes)
	if err != nil && err != io.EOF {
		return nil, nil, err
	}
	switch {
	case bytes.HasPrefix(head, []byte(gzipMagic)):
		reader, err := gzip.NewReader(buffered)
		return reader, func() {}, err
	case bytes.HasPrefix(head, []byte(zstdMagic)):
		reader, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindowBytes))
		if err != nil {
			return nil, nil, err
		}
		return reader, reader.Close, nil
	}
	return buffered, func() {}, nil
}
