package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/docker/cli/cli/config"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"helm.sh/helm/v4/pkg/helmpath"
)

// Registry is a connection to OCI registries.
type Registry struct {
	Options []remote.Option
	web     bounded
	route   Route
	// transport and logins are also in Options. They are for the requests that the library cannot make.
	transport http.RoundTripper
	logins    authn.Keychain
}

// OpenRegistry returns a connection. It makes no request.
func (r Route) OpenRegistry(ctx context.Context) (*Registry, error) {
	logins := UserLogins()
	if r.Confined() {
		logins = r.Login
		r.Login.username, r.Login.password, r.Login.token = "", "", "" // The registry's protocol says when to send them.
	}
	return r.openRegistry(ctx, r.transport(nil), logins)
}

func (r Route) openRegistry(ctx context.Context, web bounded, logins authn.Keychain) (*Registry, error) {
	var checked http.RoundTripper = tlsOnly{web, r}
	if r.PlainHTTP {
		checked = web
	}
	checked = privateStorage{checked}
	options := []remote.Option{
		remote.WithContext(ctx), remote.WithTransport(checked), remote.WithUserAgent("dunnage"), remote.WithAuthFromKeychain(logins),
	}
	puller, err := remote.NewPuller(options...) // It logs in once for all requests.
	return &Registry{Options: append(options, remote.Reuse(puller)), web: web, route: r, transport: checked, logins: logins}, err
}

// Close ends the connection.
func (r *Registry) Close() { r.web.close() }

// Reference parses an oci:// location, whose first element is always the host. pinned says whether it has a tag or a digest.
func (r Route) Reference(location string) (ref name.Reference, pinned bool, err error) {
	a := parse(location)
	if strings.Contains(a.host, "@") {
		return nil, false, errors.New("a login cannot be part of the location; use 'docker login' or 'helm registry login'")
	}
	host := strings.TrimSuffix(strings.TrimPrefix(a.host, ociScheme), "/")
	options := []name.Option{name.StrictValidation}
	if r.PlainHTTP || isLoopback((&url.URL{Host: host}).Hostname()) {
		options = append(options, name.Insecure)
	}
	registry, hostErr := name.NewRegistry(host, options...)
	// The library takes a first element with no dot or port for a part of a name in its default registry, so it gets the path alone.
	// As in Helm, "+" becomes "_", since a tag cannot have the "+" of a version.
	ref, err = name.ParseReference("host.invalid/" + strings.ReplaceAll(strings.TrimSuffix(a.path, "/"), "+", "_"))
	if hostErr != nil || err != nil || !IsOCI(location) || a.path == "" {
		return nil, false, errors.New("want oci://REGISTRY/REPOSITORY, in lower case, with an optional :TAG or @DIGEST")
	}
	repo := registry.Repo(ref.Context().RepositoryStr())
	if digest, ok := ref.(name.Digest); ok {
		return repo.Digest(digest.DigestStr()), true, nil
	}
	return repo.Tag(ref.Identifier()), strings.Contains(a.path, ":"), nil
}

// find returns the manifest that a location names. If the location has no tag, it takes the highest tag
// within version. If version is empty too, it takes "latest", or else the highest tag.
func (r *Registry) find(location, version string) (*remote.Descriptor, name.Repository, error) {
	ref, pinned, err := r.route.Reference(location)
	if err != nil {
		return nil, name.Repository{}, err
	}
	repo := ref.Context()
	if !pinned && isVersion(version) {
		ref = repo.Tag(strings.ReplaceAll(version, "+", "_"))
	} else if !pinned && version != "" {
		if ref, err = r.highest(repo, version); err != nil {
			return nil, repo, err
		}
	}
	found, err := remote.Get(ref, r.Options...)
	if !pinned && notFound(err) {
		ref, err = r.highest(repo, version)
		if err == nil {
			found, err = remote.Get(ref, r.Options...)
		}
	}
	return found, repo, err
}

func isVersion(text string) bool {
	_, err := semver.StrictNewVersion(strings.TrimPrefix(text, "v"))
	return err == nil
}

func (r *Registry) highest(repo name.Repository, constraint string) (name.Reference, error) {
	tags, err := remote.List(repo, r.Options...)
	if err != nil {
		return nil, err
	}
	// As in Helm, only a whole version counts: a date or a commit in digits would be the highest.
	tags = slices.DeleteFunc(tags, func(tag string) bool { return tag != constraint && !isVersion(strings.ReplaceAll(tag, "_", "+")) })
	versions := make([]string, len(tags))
	for i, tag := range tags {
		versions[i] = strings.ReplaceAll(tag, "_", "+")
	}
	i, err := Highest(versions, constraint)
	if err != nil {
		return nil, err
	}
	return repo.Tag(tags[i]), nil
}

// Highest returns the index of the version that is the constraint, or else of
// the highest within it. No constraint means any that is not a pre-release.
func Highest(versions []string, constraint string) (int, error) {
	within, constraintErr := semver.NewConstraint(cmp.Or(constraint, "*"))
	var best *semver.Version
	index := -1
	for i, text := range versions {
		if text == constraint && text != "" {
			return i, nil
		}
		version, versionErr := semver.NewVersion(text)
		if constraintErr != nil || versionErr != nil || !within.Check(version) {
			continue
		}
		if best == nil || version.GreaterThan(best) {
			best, index = version, i
		}
	}
	if index < 0 {
		return 0, fmt.Errorf("none of its %d versions matches %q", len(versions), cmp.Or(constraint, "*"))
	}
	return index, nil
}

func notFound(err error) bool {
	answer, ok := errors.AsType[*transport.Error](err)
	return ok && answer.StatusCode == http.StatusNotFound
}

// helmLogins is the keychain of "helm registry login", which keeps them in Docker's format.
type helmLogins struct{}

func (helmLogins) Resolve(target authn.Resource) (authn.Authenticator, error) {
	path := cmp.Or(os.Getenv("HELM_REGISTRY_CONFIG"), helmpath.ConfigPath("registry", "config.json"))
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return authn.Anonymous, nil
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	logins, err := config.LoadFromReader(file)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	host := target.RegistryStr()
	if host == name.DefaultRegistry || host == "registry-1.docker.io" {
		host = authn.DefaultAuthKey
	}
	login, err := logins.GetAuthConfig(host)
	hasLogin := login.Password != "" || login.IdentityToken != "" || login.RegistryToken != ""
	if err != nil || !hasLogin {
		return authn.Anonymous, err
	}
	return authn.FromConfig(authn.AuthConfig{
		Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken, RegistryToken: login.RegistryToken,
	}), nil
}
