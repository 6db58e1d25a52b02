package blob_test

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"runtime"
	"slices"
	"testing"

	"dunnage.dev/dunnage/internal/release/blob"
)

func TestWhateverIsCompressedOpens(t *testing.T) {
	for _, size := range []int{0, 1, 255, 256, 257, 1024, 1025, 65791, 65792, 128 << 10, 9 << 20} {
		random := make([]byte, size)
		_, _ = rand.Read(random)
		for _, data := range [][]byte{random, bytes.Repeat([]byte("a"), size)} {
			packed, err := blob.Compress(data)
			if err != nil {
				t.Fatal(err)
			}
			if got, err := blob.Decompress(packed); err != nil || !bytes.Equal(got, data) {
				t.Errorf("%d bytes in %d: got %d bytes, %v", size, len(packed), len(got), err)
			}
		}
	}
}

// frame returns a Zstandard frame whose blocks each expand to 128 KiB. It declares its size unless that is zero.
func frame(declared uint32, blocks int) []byte {
	const window = 0x68 // 8 MiB.
	data := []byte{0x28, 0xb5, 0x2f, 0xfd, 0, window}
	if declared > 0 {
		data[4] = 0x80
		data = binary.LittleEndian.AppendUint32(data, declared)
	}
	block, last := []byte{0x02, 0, 0x10, 'a'}, []byte{0x03, 0, 0x10, 'a'}
	return slices.Concat(data, bytes.Repeat(block, blocks-1), last)
}

func TestAFrameThatDunnageCannotHaveWrittenTakesLittleMemory(t *testing.T) {
	const blockSize = 128 << 10
	if data, err := blob.Decompress(frame(2*blockSize, 2)); err != nil || len(data) != 2*blockSize {
		t.Fatalf("a correct frame: got %d bytes, %v", len(data), err)
	}
	for name, data := range map[string][]byte{
		"declares more than it has": frame(blob.MaxSize, 1),
		"declares less than it has": frame(blockSize, 1000),
		"declares no size":          frame(0, 1000),
		"is followed by another":    slices.Concat(frame(blockSize, 1), frame(1000*blockSize, 1000)),
		"is over the limit":         frame(blob.MaxSize+blockSize, blob.MaxSize/blockSize+1),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := blob.Decompress(data)
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; err == nil || allocated > 4<<20 {
			t.Errorf("a frame that %s: allocated %d bytes, %v", name, allocated, err)
		}
	}
}
