package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"slices"
	"strings"

	yaml2 "go.yaml.in/yaml/v2"
	"helm.sh/helm/v4/pkg/helmpath"

	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/folder"
)

// Reference names a chart in a repository.
type Reference struct {
	// Repo is a URL, or "@NAME" or "alias:NAME" for one of the user's repositories.
	Repo, Name string
	// Version is a version or a range. Empty means the highest that is not a pre-release.
	Version string
}

func repositories() ([]fetch.Repository, error) {
	path := cmp.Or(os.Getenv("HELM_REPOSITORY_CONFIG"), helmpath.ConfigPath("repositories.yaml"))
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var file struct{ Repositories []fetch.Repository }
	if yaml2.Unmarshal(data, &file) != nil { // Its message may quote a password.
		return nil, fmt.Errorf("%s is not a list of Helm repositories", path)
	}
	return file.Repositories, nil
}

// Named returns the chart that a location of the form REPOSITORY/CHART names,
// if the user has added such a repository to Helm.
func Named(location string) (Reference, bool) {
	repo, name, ok := strings.Cut(location, "/")
	known, _ := repositories() // If the list cannot be read, the location is reported as a missing file.
	ok = ok && !strings.Contains(name, "/") && slices.ContainsFunc(known, func(r fetch.Repository) bool { return r.Name == repo })
	return Reference{Repo: "@" + repo, Name: name}, ok
}

func findRepository(given string, route fetch.Route) (_ fetch.Repository, err error) {
	var known []fetch.Repository
	if !route.Confined() && !fetch.IsOCI(given) {
		if known, err = repositories(); err != nil {
			return fetch.Repository{}, err
		}
	}
	for _, r := range slices.Concat(route.Repositories, known) {
		if given == "@"+r.Name || given == "alias:"+r.Name || strings.TrimSuffix(given, "/") == strings.TrimSuffix(r.URL, "/") {
			return r, nil
		}
	}
	if !fetch.IsRemote(given) {
		if at := strings.LastIndex(given, "@"); at > 0 {
			given = given[at+1:] // A URL without its scheme may still have its login.
		}
		return fetch.Repository{}, fmt.Errorf("the chart repository %q is neither a URL nor one that 'helm repo add' has added", given)
	}
	return fetch.Repository{URL: given}, nil
}

// Find fetches a chart from a repository, with the login that Helm has for it.
func Find(ctx context.Context, fetcher *fetch.Fetcher, ref Reference) (folder.Path, error) {
	repo, err := findRepository(ref.Repo, fetcher.Route)
	if err != nil {
		return folder.Path{}, err
	}
	if fetch.IsOCI(repo.URL) {
		return fetcher.Get(ctx, strings.TrimSuffix(repo.URL, "/")+"/"+ref.Name, ref.Version)
	}
	base, access, err := open(repo)
	if err != nil {
		return folder.Path{}, fmt.Errorf("chart repository %s: %w", fetch.Redact(repo.URL), err)
	}
	index, err := fetcher.Read(ctx, base.JoinPath("index.yaml").String(), access)
	if err != nil {
		return folder.Path{}, err
	}
	location, sum, err := pick(index, base, ref)
	if err != nil {
		return folder.Path{}, fmt.Errorf("chart %q in %s: %w", ref.Name, fetch.Redact(repo.URL), err)
	}
	if fetch.IsOCI(location.String()) {
		return fetcher.Get(ctx, location.String(), ref.Version)
	}
	sameServer := location.Scheme == base.Scheme && location.Host == base.Host
	if !sameServer && !repo.PassCredentialsAll {
		access.Username, access.Password = "", ""
	}
	return fetcher.Archive(ctx, location.String(), access, sum)
}

func open(r fetch.Repository) (*url.URL, fetch.Access, error) {
	access := fetch.Access{Username: r.Username, Password: r.Password}
	base, err := url.Parse(r.URL)
	if err != nil {
		return nil, access, errors.New("it is not a valid URL")
	}
	if base.User != nil {
		access.Username = base.User.Username()
		access.Password, _ = base.User.Password()
		base.User = nil
	}
	access.TLS, err = r.TLS()
	return base.JoinPath("/"), access, err
}
