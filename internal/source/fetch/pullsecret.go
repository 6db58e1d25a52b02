package fetch

import (
	"context"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// PullSecret returns the logins in the data of a Pod's pull secret, and whether one of them is for a repository.
// As for a kubelet, a Secret that is no Docker configuration has none.
func PullSecret(data map[string][]byte, repository name.Repository) (authn.Keychain, bool) {
	registries, err := dockerLogins(string(data[".dockerconfigjson"]), string(data[".dockercfg"]))
	if err != nil {
		return nil, false
	}
	logins := Login{registries: registries}
	login, err := logins.Resolve(repository)
	return logins, err == nil && login != authn.Anonymous
}

// UserLogins returns the logins of "helm registry login", "docker login" and "podman login".
func UserLogins() authn.Keychain { return authn.NewMultiKeychain(helmLogins{}, authn.DefaultKeychain) }

// OpenImageRegistry is OpenRegistry for the images of Pods, which have logins of their own, and whose layers
// may be larger than a source.
func (r Route) OpenImageRegistry(ctx context.Context, logins authn.Keychain, maxBytes int64) (*Registry, error) {
	web := r.transport(nil)
	web.maxBytes = maxBytes
	return r.openRegistry(ctx, web, logins)
}
