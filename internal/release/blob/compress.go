package blob

import (
	"fmt"
	"math/bits"

	"github.com/klauspost/compress/zstd"
)

// MaxSize bounds a blob before compression, and so the memory that a damaged or forged blob can take from its reader.
const MaxSize = 1 << 30

// Compress returns data as one Zstandard frame.
func Compress(data []byte) ([]byte, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("cannot store %d MiB at once: the limit is %d MiB", len(data)>>20, MaxSize>>20)
	}
	// The encoder allocates its whole window, however little there is to compress.
	window := min(max(1<<bits.Len(uint(len(data))), 128<<10), 8<<20)
	encoder, err := zstd.NewWriter(nil,
		zstd.WithWindowSize(window), zstd.WithEncoderConcurrency(1), zstd.WithLowerEncoderMem(true), zstd.WithZeroFrames(true))
	if err != nil {
		return nil, err
	}
	return encoder.EncodeAll(data, nil), nil
}

// Decompress reverses Compress. It allocates once, the size that the frame declares, and refuses a frame
// that expands beyond that, as none from Compress does.
func Decompress(data []byte) ([]byte, error) {
	size, err := declaredSize(data)
	if err != nil {
		return nil, err
	}
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(MaxSize), zstd.WithDecodeAllCapLimit(true))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	return decoder.DecodeAll(data, make([]byte, 0, size))
}

// declaredSize returns the most that a frame from Compress with this header and this length expands to.
func declaredSize(frame []byte) (uint64, error) {
	const (
		// Compress declares the size of all data that is not shorter than this.
		maxUndeclared = 256
		// A block expands to at most 128 KiB, and takes at least 4 bytes. No lower ratio
		// would do: Compress comes close to this one for a ConfigMap that repeats one character.
		maxRatio = (128 << 10) / 4
	)
	var header zstd.Header
	if err := header.Decode(frame); err != nil {
		return 0, err
	}
	if !header.HasFCS {
		return maxUndeclared, nil
	}
	if header.FrameContentSize > min(MaxSize, uint64(len(frame))*maxRatio) {
		return 0, fmt.Errorf("%d compressed bytes declare a size of %d bytes, which Dunnage cannot have written",
			len(frame), header.FrameContentSize)
	}
	return header.FrameContentSize, nil
}
