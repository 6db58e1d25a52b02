package fetch

import (
	"context"
	"crypto/tls"
	"fmt"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"k8s.io/client-go/transport"
)

// Repository is a chart repository or an oci:// registry, with the user's login for it.
// Its keys are those of the file that "helm repo add" writes.
type Repository struct {
	Name, URL          string
	Username, Password string
	CertFile           string `yaml:"certFile"`
	KeyFile            string `yaml:"keyFile"`
	CAFile             string `yaml:"caFile"`
	Insecure           bool   `yaml:"insecure_skip_tls_verify"`
	PassCredentialsAll bool   `yaml:"pass_credentials_all"`
	// PlainHTTP is as in Route, for one registry.
	PlainHTTP bool `yaml:"-"`
}

// TLS reads the repository's certificates. The result is nil if the defaults apply.
func (r Repository) TLS() (*tls.Config, error) {
	config := transport.TLSConfig{CertFile: r.CertFile, KeyFile: r.KeyFile, Insecure: r.Insecure}
	if !r.Insecure {
		config.CAFile = r.CAFile
	}
	return transport.TLSConfigFor(&transport.Config{TLS: config})
}

// registryOf returns the entry of Repositories for an oci:// location: of those on its host, the longest that contains it.
// As with "helm registry login", an entry also serves the rest of its host.
func (r Route) registryOf(location string) (found Repository, ok bool) {
	longest := -1
	for _, repo := range r.Repositories {
		if !IsOCI(repo.URL) || serverOf(repo.URL) != serverOf(location) {
			continue
		}
		length := 0
		if strings.HasPrefix(location, strings.TrimSuffix(repo.URL, "/")+"/") {
			length = len(repo.URL)
		}
		if length > longest {
			found, longest = repo, length
		}
	}
	return found, longest >= 0
}

// openRegistryOf is OpenRegistry with the settings that Repositories has for a location.
func (r Route) openRegistryOf(ctx context.Context, location string) (*Registry, error) {
	repo, ok := r.registryOf(location)
	if !ok {
		return r.OpenRegistry(ctx)
	}
	config, err := repo.TLS()
	if err != nil {
		return nil, fmt.Errorf("read the certificates of the repository %s: %w", repo.Name, err)
	}
	r.PlainHTTP = r.PlainHTTP || repo.PlainHTTP
	login := Login{server: serverOf(location), username: repo.Username, password: repo.Password}
	return r.openRegistry(ctx, r.transport(config), authn.NewMultiKeychain(login, UserLogins()))
}
