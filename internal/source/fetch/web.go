package fetch

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"

	"dunnage.dev/dunnage/internal/source/archive"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/limit"
)

var errPage = errors.New("it is a web page; name the raw file")

// Access is how to log in to a web server. The zero value is anonymous.
type Access struct {
	Username, Password string
	TLS                *tls.Config
}

// Read returns a file from a web server, such as the index of a chart repository.
func (f *Fetcher) Read(ctx context.Context, location string, access Access) ([]byte, error) {
	if err := f.allowUnsigned(Redact(location)); err != nil {
		return nil, err
	}
	data, err := f.getProbed(ctx, location, access, limit.FileBytes)
	if err != nil {
		return nil, failure(Redact(location), err)
	}
	return data, nil
}

// Schema returns a JSON schema from a web server. It needs no signature, since nothing of it is installed.
func (f *Fetcher) Schema(ctx context.Context, location string) ([]byte, error) {
	name := Redact(location)
	d, err := f.once("schema\x00"+location, name, func() (download, error) {
		data, _, err := f.get(ctx, location, Access{}, "", limit.FileBytes)
		if err != nil {
			return download{}, err
		}
		return f.save(name, ".json", data)
	})
	if err != nil {
		return nil, failure(name, err)
	}
	return d.Read()
}

// Archive fetches an archive from a web server. It must have the SHA-256 sum, if that is given.
func (f *Fetcher) Archive(ctx context.Context, location string, access Access, sum string) (folder.Path, error) {
	name := Redact(location)
	d, err := f.once(location, name, func() (download, error) {
		if err := f.allowUnsigned(name); err != nil {
			return download{}, err
		}
		data, err := f.getProbed(ctx, location, access, limit.SourceBytes)
		if err != nil {
			return download{}, err
		}
		if sum != "" {
			f.Probes = f.Probes[:len(f.Probes)-1] // The index speaks for it.
		}
		if want := "sha256:" + strings.TrimPrefix(sum, "sha256:"); sum != "" && digest(data) != want {
			return download{}, fmt.Errorf("its digest is %s, and the repository's index gives %s", digest(data), want)
		}
		p, err := f.unpack(bytes.NewReader(data), name, "")
		return download{p, digest(data)}, err
	})
	if err != nil {
		return folder.Path{}, failure(name, err)
	}
	f.note(name, d.resolved)
	return d.Path, nil
}

// web fetches a file or an archive. As in kustomize, a URL that gives neither may be a repository.
func (f *Fetcher) web(ctx context.Context, location string) (download, error) {
	name, a := Redact(location), parse(location)
	if archive.Named(a.path) && a.sub != "" {
		location = strings.TrimSuffix(a.host+a.path+"?"+a.query, "?")
	} else {
		a.sub = ""
	}
	data, err := f.getProbed(ctx, location, Access{}, limit.SourceBytes)
	if !a.namesFile() && (errors.Is(err, errPage) || errors.As(err, new(statusError))) {
		d, gitErr := f.clone(ctx, location)
		if gitErr != nil {
			gitErr = fmt.Errorf("%w; as a git repository: %w", err, gitErr)
		}
		return d, gitErr
	} else if err != nil {
		return download{}, err
	}
	if archive.Is(data) {
		p, err := f.unpack(bytes.NewReader(data), name, a.sub)
		return download{p, digest(data)}, err
	}
	return f.save(name, path.Ext(path.Base(a.path)), data)
}

func (f *Fetcher) save(name, extension string, data []byte) (download, error) {
	p, err := f.newFolder(name)
	if err != nil {
		return download{}, err
	}
	// Under its own name, a lone Chart.yaml or kustomization would stand for a folder that is not there.
	p.Disk = p.Join("download" + extension).Disk
	return download{p, digest(data)}, os.WriteFile(p.Disk, data, 0o600)
}

type statusError int

func (e statusError) Error() string {
	return fmt.Sprintf("the server answers %d %s", int(e), http.StatusText(int(e)))
}

func (f *Fetcher) getProbed(ctx context.Context, location string, access Access, maxBytes int64) ([]byte, error) {
	data, etag, err := f.get(ctx, location, access, "", maxBytes)
	if err == nil {
		f.Probes = append(f.Probes, f.probeWeb(location, access, etag, digest(data)))
	}
	return data, err
}

// get returns a file and its ETag. Given an ETag, it asks only for a file with another.
func (r Route) get(ctx context.Context, location string, access Access, etag string, maxBytes int64) ([]byte, string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if errors.As(err, new(*url.Error)) {
		return nil, "", errors.New("it is not a valid URL") // The cause may quote a part of a password.
	} else if err != nil {
		return nil, "", err
	}
	if etag != "" {
		request.Header.Set("If-None-Match", etag)
	}
	if access.Username != "" || access.Password != "" {
		request.SetBasicAuth(access.Username, access.Password)
	}
	transport := r.transport(access.TLS)
	defer transport.close()
	response, err := transport.client().Do(request)
	if err != nil {
		return nil, "", err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, "", statusError(response.StatusCode)
	}
	data, err := limit.ReadAll(response.Body, Redact(location), maxBytes)
	if err == nil && isPage(data) {
		err = errPage
	}
	return data, response.Header.Get("ETag"), err
}

// isPage goes by the content, since some servers call every file HTML.
func isPage(data []byte) bool { return strings.HasPrefix(http.DetectContentType(data), "text/html") }

func digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }
