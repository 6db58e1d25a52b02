package manifest

import "dunnage.dev/dunnage/internal/fileio"

// Text is fileio.Text.
func Text(data []byte) ([]byte, error) { return fileio.Text(data), nil }
