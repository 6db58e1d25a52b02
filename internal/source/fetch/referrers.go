package fetch

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"dunnage.dev/dunnage/internal/source/limit"
)

const (
	maxReferrerPages  = 100
	referrerPageBytes = 4 << 20
)

// nextPage matches the Link header with which a registry names the next page of a list.
var nextPage = regexp.MustCompile(`<([^>]*)>\s*;\s*rel="?next\b`)

// referrers returns the manifests that refer to an artifact. It makes the requests itself, because the library reads only
// the first page, and the referrers of an artifact that is scanned every day soon fill many.
func (r *Registry) referrers(ctx context.Context, artifact name.Digest) ([]v1.Descriptor, error) {
	repo := artifact.Context()
	login, err := authn.Resolve(ctx, r.logins, repo)
	if err != nil {
		return nil, err
	}
	loggedIn, err := transport.NewWithContext(ctx, repo.Registry, login, r.transport, []string{repo.Scope(transport.PullScope)})
	if err != nil {
		return nil, err
	}
	client := &http.Client{Transport: loggedIn}
	path := "/v2/" + repo.RepositoryStr() + "/referrers/" + artifact.DigestStr()
	page := &url.URL{Scheme: repo.Scheme(), Host: repo.RegistryStr(), Path: path}
	var all []v1.Descriptor
	for range maxReferrerPages {
		var listed []v1.Descriptor
		listed, page, err = readReferrers(ctx, client, page)
		if errors.Is(err, errNoReferrersAPI) && all == nil {
			return r.referrersUnderTag(artifact)
		}
		all = append(all, listed...)
		if page == nil || err != nil {
			return all, err
		}
	}
	return nil, limit.Exceeded(artifact.String(), "has more than %d pages of referrers", maxReferrerPages)
}

var errNoReferrersAPI = errors.New("the registry does not list referrers")

// readReferrers returns one page of referrers, and the address of the next if there is one.
func readReferrers(ctx context.Context, client *http.Client, page *url.URL) (_ []v1.Descriptor, next *url.URL, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, page.String(), nil)
	if err != nil {
		return nil, nil, err
	}
	request.Header.Set("Accept", string(types.OCIImageIndex))
	response, err := client.Do(request)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if err := transport.CheckError(response, http.StatusOK, http.StatusNotFound, http.StatusBadRequest, http.StatusNotAcceptable); err != nil {
		return nil, nil, err
	}
	if !strings.HasPrefix(response.Header.Get("Content-Type"), string(types.OCIImageIndex)) {
		return nil, nil, errNoReferrersAPI
	}
	index, err := v1.ParseIndexManifest(limit.Reader(response.Body, Redact(page.String()), referrerPageBytes))
	if err != nil {
		return nil, nil, err
	}
	link := nextPage.FindStringSubmatch(strings.Join(response.Header.Values("Link"), ","))
	if link == nil {
		return index.Manifests, nil, nil
	}
	next, err = page.Parse(link[1])
	if err != nil || next.Host != page.Host {
		return nil, nil, errors.New("the next page of its referrers is not in the registry")
	}
	return index.Manifests, next, nil
}

// referrersUnderTag reads the list that clients keep under a tag in a registry that has no API for referrers.
func (r *Registry) referrersUnderTag(artifact name.Digest) ([]v1.Descriptor, error) {
	index, err := remote.Index(artifact.Tag(strings.Replace(artifact.DigestStr(), ":", "-", 1)), r.Options...)
	if notFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	listed, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	return listed.Manifests, nil
}
