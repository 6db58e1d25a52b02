package fetch

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/source/archive"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/plan"
)

// sniffBytes is how much of a file tells its type.
const sniffBytes = 512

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
	return f.ReadUnsigned(ctx, location, access)
}

// ReadUnsigned is Read for a file of which nothing is installed, such as a JSON schema.
func (f *Fetcher) ReadUnsigned(ctx context.Context, location string, access Access) ([]byte, error) {
	d, err := f.once("file\x00"+location, Redact(location), func() (download, error) {
		return f.save(ctx, request{location: location, access: access, maxBytes: limit.FileBytes})
	})
	if err != nil {
		return nil, failure(Redact(location), err)
	}
	return d.Read()
}

// Archive fetches an archive from a web server. If a repository's index gives another SHA-256 sum, that is a warning.
// Helm does not compare the two, so a chart that was uploaded again without a new index goes unnoticed by its publisher.
func (f *Fetcher) Archive(ctx context.Context, location string, access Access, sum string) (folder.Path, error) {
	name := Redact(location)
	d, err := f.once(location, name, func() (download, error) {
		if err := f.allowUnsigned(name); err != nil {
			return download{}, err
		}
		d, err := f.save(ctx, request{location: location, access: access, maxBytes: limit.SourceBytes, pinned: sum != "", archive: true})
		if err != nil {
			return download{}, err
		}
		if want := "sha256:" + strings.TrimPrefix(sum, "sha256:"); sum != "" && d.resolved != want {
			f.Warnings = append(f.Warnings, plan.Finding{
				Severity: plan.Warning, Code: code.StaleIndex, Origin: bundle.Origin{File: name},
				Summary: fmt.Sprintf("its digest is %s, and the repository's index gives %s", d.resolved, want),
				Hint:    "The chart has changed since the index was made. If you do not expect that, ask its publisher.",
			})
		}
		d.Path, err = f.Expand(d.Path)
		if err == nil && !d.IsDir() {
			err = errors.New("it is not an archive")
		}
		return d, err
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
	d, err := f.save(ctx, request{location: location, maxBytes: limit.SourceBytes})
	if !a.namesFile() && mayBeRepository(err) {
		d, gitErr := f.clone(ctx, location)
		if gitErr != nil {
			gitErr = fmt.Errorf("%w; as a git repository: %w", err, gitErr)
		}
		return d, gitErr
	} else if err != nil {
		return download{}, err
	}
	d.Name = name
	d.Path, err = f.expand(d.Path, a.sub)
	return d, err
}

// mayBeRepository reports whether a download failed in a way that git servers answer a plain GET of a repository's URL:
// with a web page, or a client error such as 401, 404 or 405. A 429 or a 5xx is the server's own trouble.
func mayBeRepository(err error) bool {
	if status, ok := errors.AsType[statusError](err); ok {
		return status < http.StatusInternalServerError && status != http.StatusTooManyRequests
	}
	return errors.Is(err, errPage)
}

// request asks a web server for a file.
type request struct {
	location string
	access   Access
	maxBytes int64
	// etag, if set, asks for the file only if its ETag has changed.
	etag string
	// pinned is set for a file whose sum is known, so that it needs no probe.
	pinned bool
	// archive asks for a file as Helm asks for a chart.
	archive bool
}

// save downloads a file to disk.
func (f *Fetcher) save(ctx context.Context, r request) (download, error) {
	p, err := f.newFolder(Redact(r.location))
	if err != nil {
		return download{}, err
	}
	// Under its own name, a lone Chart.yaml or kustomization would be taken to mean its whole folder.
	p.Disk = p.Join("download" + path.Ext(path.Base(parse(r.location).path))).Disk
	file, err := os.Create(p.Disk)
	if err != nil {
		return download{}, err
	}
	sum, etag, err := f.get(ctx, r, file)
	err = cmp.Or(err, file.Close())
	if err == nil && !r.pinned {
		f.Probes = append(f.Probes, Probe{Source: f.Source, Was: sum, Web: &webProbe{
			Location: r.location, Username: r.access.Username, Password: r.access.Password, ETag: etag, MaxBytes: r.maxBytes, Archive: r.archive,
		}})
	}
	return download{p, sum}, err
}

type statusError int

func (e statusError) Error() string {
	return fmt.Sprintf("the server answers %d %s", int(e), http.StatusText(int(e)))
}

// get copies a file, and returns its digest and its ETag.
func (r Route) get(ctx context.Context, want request, into io.Writer) (sum, etag string, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, want.location, nil)
	if errors.As(err, new(*url.Error)) {
		return "", "", errors.New("it is not a valid URL") // The cause may quote a part of a password.
	} else if err != nil {
		return "", "", err
	}
	if want.etag != "" {
		request.Header.Set("If-None-Match", want.etag)
	}
	if want.archive {
		// Some stores label a .tgz as gzip-encoded, and Go would unzip it before its sum is taken.
		request.Header.Set("Accept-Encoding", "identity")
		request.Header.Set("Accept", "application/gzip,application/octet-stream")
	}
	if want.access.Username != "" || want.access.Password != "" {
		request.SetBasicAuth(want.access.Username, want.access.Password)
	}
	transport := r.transport(want.access.TLS)
	defer transport.close()
	response, err := r.client(transport).Do(request)
	if err != nil {
		return "", "", err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return "", "", statusError(response.StatusCode)
	}
	body := limit.Reader(response.Body, Redact(want.location), want.maxBytes)
	head, err := io.ReadAll(io.LimitReader(body, sniffBytes))
	if err != nil {
		return "", "", err
	}
	if strings.HasPrefix(http.DetectContentType(head), "text/html") { // By the content, since some servers call every file HTML.
		return "", "", errPage
	}
	hash := sha256.New()
	_, err = io.Copy(io.MultiWriter(into, hash), io.MultiReader(bytes.NewReader(head), body))
	return fmt.Sprintf("sha256:%x", hash.Sum(nil)), response.Header.Get("ETag"), err
}
