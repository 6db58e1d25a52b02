package load

import (
	"context"
	"strings"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/helm"
	"dunnage.dev/dunnage/internal/source/sops"
)

// valuesFile is the content of a file that gives a chart values.
type valuesFile struct {
	name string
	data []byte
	// downloaded is set unless the file is on the user's disk, or came from standard input.
	downloaded bool
}

// openValues parses a values file, and first decrypts it if SOPS has encrypted it.
func (r *chartRenderer) openValues(ctx context.Context, file valuesFile) (helm.Values, error) {
	encrypted := sops.Recognise(file.name, file.data)
	if encrypted == nil {
		return r.parseValues(file.name, file.data), nil
	}
	if err := r.loader.mayDecrypt(encrypted, file); err != nil {
		return nil, err
	}
	plain, err := encrypted.Decrypt(ctx)
	if err != nil {
		return nil, err
	}
	values := r.parseValues(file.name, plain)
	r.noteEncrypted(r.parseValues(file.name, file.data), values)
	return values, nil
}

func (l *loader) mayDecrypt(encrypted *sops.File, file valuesFile) error {
	if l.fetcher.Confined() {
		return refusal.New(code.Encrypted, file.name, "is encrypted by SOPS, and the controller decrypts nothing",
			"Put the plain values into a Secret, and name that in the chart's valuesFrom.")
	}
	if file.downloaded {
		return encrypted.CheckDownloaded()
	}
	return nil
}

// readSetFile returns the content of a file that --set-file names. It is decrypted only if the name has the prefix of
// helm-secrets: the chart may put it into a ConfigMap, for a program that is meant to decrypt it itself.
func (r *chartRenderer) readSetFile(ctx context.Context, location string) (data []byte, isSecret bool, err error) {
	location, asksToDecrypt := strings.CutPrefix(location, sops.Prefix)
	data, err = r.loader.readFile(ctx, folder.Path{}, location)
	file := valuesFile{name: fetch.Redact(location), data: data, downloaded: fetch.IsRemote(location)}
	encrypted := sops.Recognise(file.name, data)
	switch {
	case err != nil:
		return nil, false, err
	case encrypted == nil && asksToDecrypt:
		return nil, false, refusal.New(code.Encrypted, file.name, "is not a YAML, JSON or binary file that SOPS has encrypted",
			"Leave "+sops.Prefix+" out, or encrypt the file.")
	case encrypted == nil:
		return data, false, nil
	case !asksToDecrypt:
		return nil, false, refusal.New(code.Encrypted, file.name, "is encrypted by SOPS, and the chart would get the ciphertext",
			"Put "+sops.Prefix+" before its name to decrypt it. If the chart is to have the ciphertext, pass that as a literal value.")
	}
	if err := r.loader.mayDecrypt(encrypted, file); err != nil {
		return nil, false, err
	}
	data, err = encrypted.DecryptAny(ctx)
	return data, true, err
}

// readSetFiles reads the files of --set-file, each once, and returns the function that gives their content.
func (r *chartRenderer) readSetFiles(ctx context.Context, flags []string) (func(name string) ([]byte, error), error) {
	contents := map[string][]byte{}
	read := func(name string) ([]byte, error) { return contents[name], nil }
	// These values have ciphertext at the keys of the files that were decrypted, as an encrypted values file would.
	marked, err := helm.Overrides{File: flags, Read: func(name string) ([]byte, error) {
		data, isSecret, err := r.readSetFile(ctx, name)
		contents[name] = data
		if isSecret {
			return []byte(sops.CiphertextLead), err
		}
		return nil, err
	}}.SetIn(helm.Values{})
	if err != nil {
		return nil, err
	}
	plain, err := helm.Overrides{File: flags, Read: read}.SetIn(helm.Values{})
	r.noteEncrypted(marked, plain)
	return read, err
}

// noteEncrypted notes those of some plain values whose encrypted form is ciphertext.
func (r *chartRenderer) noteEncrypted(encrypted, plain helm.Values) {
	r.encrypted = r.encrypted.With(sops.SecretPart(encrypted, plain))
}

// hide keeps decrypted values out of the load's findings.
func (l *loader) hide(decrypted helm.Values) {
	l.secrets.AddEncrypted(decrypted)
	l.decrypted = l.decrypted || len(decrypted) > 0
}
