package main

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

const rootsFile = "/etc/ssl/certs/ca-certificates.crt"

// entry is a file or, if its name ends in a slash, a folder.
type entry struct {
	name string
	mode int64
	data []byte
}

// pack returns an image that depends on nothing but the two files.
func pack(binaryFile, roots string) (v1.Image, error) {
	binary, err := os.ReadFile(binaryFile)
	if err != nil {
		return nil, err
	}
	architecture, err := architectureOf(binary)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", binaryFile, err)
	}
	certificates, err := readRoots(roots)
	if err != nil {
		return nil, err
	}
	layer, err := layerOf(
		entry{"dunnage", 0o755, binary}, entry{"tmp/", 0o1777, nil},
		entry{"etc/", 0o755, nil}, entry{"etc/ssl/", 0o755, nil}, entry{"etc/ssl/certs/", 0o755, nil}, entry{rootsFile[1:], 0o644, certificates},
	)
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{User: "65532:65532", Entrypoint: []string{"/dunnage"}, Env: []string{"HOME=/tmp"}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

func architectureOf(binary []byte) (string, error) {
	file, err := elf.NewFile(bytes.NewReader(binary))
	if err != nil {
		return "", errors.New("it is not a program for Linux")
	}
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return "", errors.New("it needs a C library, which the image lacks; build it with CGO_ENABLED=0")
	}
	known := map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64", elf.EM_PPC64: "ppc64le", elf.EM_S390: "s390x"}
	if known[file.Machine] == "" {
		return "", fmt.Errorf("it is for %s, on which Kubernetes does not run", file.Machine)
	}
	return known[file.Machine], nil
}

func readRoots(given string) ([]byte, error) {
	places := []string{rootsFile, "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"}
	if given != "" {
		places = []string{given}
	}
	for _, place := range places {
		data, err := os.ReadFile(place)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil && !x509.NewCertPool().AppendCertsFromPEM(data) {
			err = fmt.Errorf("%s holds no certificate in PEM", place)
		}
		return data, err
	}
	return nil, fmt.Errorf("there are no CA certificates at %s", strings.Join(places, " or "))
}

func layerOf(entries ...entry) (v1.Layer, error) {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, e := range entries {
		if err := w.WriteHeader(&tar.Header{Name: e.name, Mode: e.mode, Size: int64(len(e.data))}); err != nil {
			return nil, err
		}
		if _, err := w.Write(e.data); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithCompressedCaching)
}
