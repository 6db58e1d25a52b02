package main

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"k8s.io/client-go/util/cert"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// program returns the headers of a program with one segment.
func program(t *testing.T, machine elf.Machine, segment elf.ProgType) []byte {
	var out bytes.Buffer
	must(t, binary.Write(&out, binary.LittleEndian, elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Type: uint16(elf.ET_EXEC), Machine: uint16(machine), Version: 1, Phoff: 64, Phentsize: 56, Phnum: 1,
	}))
	must(t, binary.Write(&out, binary.LittleEndian, elf.Prog64{Type: uint32(segment)}))
	return out.Bytes()
}

func inputs(t *testing.T) (options, []byte) {
	t.Chdir(t.TempDir())
	t.Setenv("HOME", ".")
	t.Setenv("DOCKER_CONFIG", ".")
	roots, _, err := cert.GenerateSelfSignedCertKey("example.com", nil, nil)
	must(t, errors.Join(err, os.WriteFile("roots", roots, 0o600), os.WriteFile("program", program(t, elf.EM_AARCH64, elf.PT_LOAD), 0o600)))
	return options{binary: "program", roots: "roots", out: "image.tar"}, roots
}

func TestTheTarballHoldsTheProgramAndTheRoots(t *testing.T) {
	o, roots := inputs(t)
	must(t, run(t.Context(), o, io.Discard))
	image, err := tarball.ImageFromPath(o.out, nil)
	must(t, err)
	must(t, validate.Image(image))
	config, err := image.ConfigFile()
	must(t, err)
	if got := fmt.Sprintln(config.OS, config.Architecture, config.Config.User, config.Config.Entrypoint); got != "linux arm64 65532:65532 [/dunnage]\n" {
		t.Errorf("the configuration is %s", got)
	}
	modes, files := map[string]string{}, map[string][]byte{}
	entries := tar.NewReader(mutate.Extract(image))
	for header, err := entries.Next(); !errors.Is(err, io.EOF); header, err = entries.Next() {
		must(t, err)
		modes[strings.TrimSuffix(header.Name, "/")] = header.FileInfo().Mode().String()
		files["/"+header.Name], err = io.ReadAll(entries)
		must(t, err)
	}
	if got := fmt.Sprint(modes); got != "map[dunnage:-rwxr-xr-x etc:drwxr-xr-x etc/ssl:drwxr-xr-x etc/ssl/certs:drwxr-xr-x etc/ssl/certs/ca-certificates.crt:-rw-r--r-- tmp:dtrwxrwxrwx]" {
		t.Errorf("the files are %s", got)
	}
	if !bytes.Equal(files[rootsFile], roots) || !bytes.Equal(files["/dunnage"], program(t, elf.EM_AARCH64, elf.PT_LOAD)) {
		t.Error("a file differs from its input")
	}
}

func TestAPushHasTheSameDigestEachTime(t *testing.T) {
	o, _ := inputs(t)
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	o.push = server.Listener.Addr().String() + "/dunnage:1"
	var first, second strings.Builder
	must(t, errors.Join(run(t.Context(), o, &first), run(t.Context(), o, &second)))
	tag, err := name.NewTag(o.push)
	must(t, err)
	pushed, err := remote.Head(tag)
	must(t, err)
	if want := fmt.Sprintf("%s@%s\n", o.push, pushed.Digest); first.String() != want || second.String() != want {
		t.Errorf("got %q and %q, want %q", &first, &second, want)
	}
}

func TestWhatWouldNotRunIsRefused(t *testing.T) {
	good, _ := inputs(t)
	must(t, os.WriteFile("dynamic", program(t, elf.EM_X86_64, elf.PT_INTERP), 0o600))
	for want, change := range map[string]func(*options){
		"CGO_ENABLED=0":           func(o *options) { o.binary = "dynamic" },
		"not a program for Linux": func(o *options) { o.binary = "roots" },
		"holds no certificate":    func(o *options) { o.roots = "program" },
		"no CA certificates":      func(o *options) { o.roots = "missing" },
		"REGISTRY/REPOSITORY:TAG": func(o *options) { o.push = "Not A Reference" },
	} {
		o := good
		change(&o)
		if err := run(t.Context(), o, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
