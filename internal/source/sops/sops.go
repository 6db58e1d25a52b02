// Package sops decrypts files with the user's own sops program, so that each of its key services works and none is linked in.
// The plain text goes through a pipe, and is never on disk.
package sops

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/fileio"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/manifest"
	"dunnage.dev/dunnage/internal/source/program"
)

// Prefix marks an encrypted file for the plugin helm-secrets. A values file needs none, since its content tells.
const Prefix = "secrets://"

// mac matches the digest of the plain text, which sops prints if the file was edited. It would confirm a guess at a value.
var mac = regexp.MustCompile(`\b[0-9A-F]{128}\b`)

// File is a YAML or JSON file that SOPS has encrypted.
type File struct {
	name string
	data []byte
	// first is the first document.
	first map[string]any
}

// Recognise returns nil for a file that is not encrypted.
func Recognise(name string, data []byte) *File {
	data = fileio.Text(data)
	if !bytes.Contains(data, []byte(CiphertextLead)) {
		return nil
	}
	documents, _ := manifest.ParseSettings(manifest.File{Name: name, Data: data}) // The file's own reader reports its mistakes.
	if len(documents) == 0 || !manifest.IsEncrypted(documents[0].Fields) {
		return nil
	}
	return &File{name: name, data: data, first: documents[0].Fields}
}

// Decrypt returns the plain text of a file of values.
func (f *File) Decrypt(ctx context.Context) ([]byte, error) { return f.decryptAs(ctx, f.format()) }

// DecryptAny is Decrypt for a file of any content, such as a private key, which SOPS keeps whole under the key "data".
func (f *File) DecryptAny(ctx context.Context) ([]byte, error) {
	_, hasData := f.first["data"].(string)
	if hasData && len(f.first) == 2 && f.format() == "json" {
		return f.decryptAs(ctx, "binary")
	}
	return f.Decrypt(ctx)
}

func (f *File) format() string {
	if bytes.HasPrefix(bytes.TrimSpace(f.data), []byte("{")) {
		return "json"
	}
	return "yaml"
}

func (f *File) decryptAs(ctx context.Context, format string) ([]byte, error) {
	command := []string{"sops", "--decrypt", "--input-type", format, "--output-type", format}
	if runtime.GOOS != "windows" {
		command = append(command, "/dev/stdin") // Before version 3.10, sops needs a file's name.
	}
	plain, err := program.Run(ctx, command, f.data, "SOPS_DISABLE_VERSION_CHECK=1")
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return nil, refusal.New(code.Encrypted, f.name, "is encrypted by SOPS, and there is no sops on PATH to decrypt it", "Install sops.")
	case err != nil:
		return nil, refusal.Explained(code.Encrypted, f.name, "is encrypted by SOPS, and sops does not decrypt it",
			mac.ReplaceAllString(err.Error(), "(a digest)"), "Give sops the key, so that 'sops decrypt' works on the file.")
	}
	return plain, nil
}

// CheckDownloaded refuses a file that names a Vault other than the user's. Sops would send the user's token to that address.
func (f *File) CheckDownloaded() error {
	foreign := false
	for key, value := range f.first {
		if strings.EqualFold(key, "sops") { // In JSON, sops takes a key in any case.
			foreign = foreign || namesOtherVault(value, strings.TrimRight(os.Getenv("VAULT_ADDR"), "/"))
		}
	}
	if !foreign {
		return nil
	}
	return refusal.New(code.Encrypted, f.name, "is downloaded, and its key is in a Vault other than that of VAULT_ADDR",
		"sops would send your token to the file's vault_address. If you trust that address, set VAULT_ADDR to it.")
}

func namesOtherVault(metadata any, own string) bool {
	children, _ := metadata.([]any)
	fields, _ := metadata.(map[string]any)
	for key, value := range fields {
		if strings.EqualFold(key, "vault_address") && strings.TrimRight(fmt.Sprint(value), "/") != own {
			return true
		}
		children = append(children, value)
	}
	return slices.ContainsFunc(children, func(child any) bool { return namesOtherVault(child, own) })
}
