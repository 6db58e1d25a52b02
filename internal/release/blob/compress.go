package blob

import (
	"fmt"
	"math/bits"

	"github.com/klauspost/compress/zstd"
)

// MaxSize bounds a blob before compression, so that a damaged or forged Secret
// cannot use up the reader's memory.
const MaxSize = 1 << 30

// Compress returns data as one Zstandard frame.
func Compress(data []byte) ([]byte, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("cannot store %d MiB at once: the limit is %d MiB", len(data)>>20, MaxSize>>20)
	}
	// The encoder allocates its whole window, however little there is to compress.
	window := min(max(1<<bits.Len(uint(len(data))), 128<<10), 8<<20)
	encoder, err := zstd.NewWriter(nil, zstd.WithWindowSize(window), zstd.WithEncoderConcurrency(1), zstd.WithLowerEncoderMem(true), zstd.WithZeroFrames(true))
	if err != nil {
		return nil, err
	}
	return encoder.EncodeAll(data, nil), nil
}

// Decompress reverses Compress.
func Decompress(data []byte) ([]byte, error) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(MaxSize))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	return decoder.DecodeAll(data, nil)
}
