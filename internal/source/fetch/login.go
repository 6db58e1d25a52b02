package fetch

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"dunnage.dev/dunnage/internal/fileio"
)

// Login is the credentials that a Secret has for one location. They are sent only to that location's
// server. The entries of a Docker configuration are the exception: each names its own server.
type Login struct {
	server             string // As serverOf gives it.
	username, password string
	token              string
	registries         map[string]authn.AuthConfig // By host and path.
	sshKey, knownHosts []byte
	roots              *x509.CertPool
	certificates       []tls.Certificate
	insecure           bool
}

// NewLogin reads the data of a Secret. Its errors quote none of it.
func NewLogin(location string, secret map[string][]byte, insecure bool) (login Login, err error) {
	// A value that was made from a file often ends in a line break.
	text := func(key string) string { return strings.TrimRight(string(fileio.Text(secret[key])), "\r\n") }
	login = Login{
		server: serverOf(location), insecure: insecure, username: text("username"), password: text("password"), token: text("bearerToken"),
		sshKey: []byte(cmp.Or(text("ssh-privatekey"), text("identity"))), knownHosts: []byte(cmp.Or(text("known_hosts"), text("ssh-knownhosts"))),
	}
	if login.registries, err = dockerLogins(text(".dockerconfigjson"), text(".dockercfg")); err != nil {
		return Login{}, err
	}
	if ca := secret["ca.crt"]; len(ca) > 0 {
		if login.roots, err = x509.SystemCertPool(); err != nil {
			login.roots = x509.NewCertPool()
		}
		if !login.roots.AppendCertsFromPEM(ca) {
			return Login{}, errors.New("the Secret's ca.crt contains no certificate in PEM")
		}
	}
	if len(secret["tls.crt"])+len(secret["tls.key"]) > 0 {
		pair, err := tls.X509KeyPair(secret["tls.crt"], secret["tls.key"])
		if err != nil {
			return Login{}, errors.New("the Secret's tls.crt and tls.key are not a certificate and its key in PEM")
		}
		login.certificates = []tls.Certificate{pair}
	}
	credentials := len(login.authorization()) + len(login.sshKey) + len(login.knownHosts) + len(login.certificates)
	if len(secret) > 0 && credentials == 0 && login.roots == nil && login.registries == nil {
		return Login{}, errors.New("the Secret has none of the keys " +
			".dockerconfigjson, username, password, bearerToken, ssh-privatekey, ca.crt and tls.crt")
	}
	return login, nil
}

// dockerLogins reads only the logins of a Docker configuration, and ignores the credential helpers, which are programs to run.
func dockerLogins(config, legacy string) (map[string]authn.AuthConfig, error) {
	if config == "" && legacy == "" {
		return nil, nil
	}
	var file struct{ Auths map[string]authn.AuthConfig }
	if json.Unmarshal([]byte(cmp.Or(config, `{"auths":`+legacy+`}`)), &file) != nil {
		return nil, errors.New("the Secret's .dockerconfigjson is not a Docker configuration")
	}
	logins := map[string]authn.AuthConfig{}
	for key, login := range file.Auths {
		host, path, _ := strings.Cut(strings.TrimPrefix(key, hasScheme.FindString(key)), "/")
		path = strings.Trim(path, "/")
		if path == "v1" || path == "v2" {
			path = ""
		}
		if registry, err := name.NewRegistry(strings.ToLower(host)); err == nil && host != "" {
			logins[strings.TrimSuffix(registry.RegistryStr()+"/"+path, "/")] = login
		}
	}
	return logins, nil
}

// Resolve makes a Login the keychain of a registry.
func (l Login) Resolve(target authn.Resource) (authn.Authenticator, error) {
	for key := target.String(); key != ""; key = key[:max(0, strings.LastIndex(key, "/"))] {
		if login, ok := l.registries[key]; ok {
			return authn.FromConfig(login), nil
		}
	}
	if l.server != serverOf(ociScheme+target.RegistryStr()) || l.authorization() == "" {
		return authn.Anonymous, nil
	}
	return authn.FromConfig(authn.AuthConfig{Username: l.username, Password: l.password, RegistryToken: l.token}), nil
}

func (l Login) authorization() string {
	switch {
	case l.token != "":
		return "Bearer " + l.token
	case l.username+l.password != "":
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(l.username+":"+l.password))
	}
	return ""
}

// serverOf returns the scheme, host and port of a location. A registry counts as HTTPS.
func serverOf(location string) string {
	host := strings.ToLower(parse(location).host)
	switch {
	case IsOCI(location):
		registry, _ := name.NewRegistry(strings.Trim(strings.TrimPrefix(host, ociScheme), "/"))
		host = "https://" + registry.RegistryStr()
	case !hasScheme.MatchString(host) && strings.Contains(host, "@"):
		host = "ssh://" + host[:len(host)-1]
	case !hasScheme.MatchString(host):
		host = "https://" + strings.TrimRight(host, ":/")
	}
	u, err := url.Parse(host)
	if err != nil {
		return ""
	}
	return server(u)
}

func server(u *url.URL) string {
	port := cmp.Or(u.Port(), map[string]string{"https": "443", "http": "80", "ssh": "22"}[u.Scheme])
	return fmt.Sprintf("%s://%s", u.Scheme, net.JoinHostPort(strings.ToLower(u.Hostname()), port))
}
