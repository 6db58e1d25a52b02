package plane

import (
	"crypto/rand"
	"os"

	"k8s.io/client-go/util/keyutil"

	"dunnage.dev/dunnage/internal/sandbox/node"
	"dunnage.dev/dunnage/internal/sandbox/pki"
)

const frontProxyName = "front-proxy-client"

type credentials struct {
	ca *pki.Pair
	// Both tokens are an administrator's. The parent process gets the first, and the controllers and the node use the second.
	token, ownToken string
}

// writeCredentials writes the files that apiServerFlags names.
func writeCredentials() (*credentials, error) {
	ca, serving, err := newChain("sandbox", "127.0.0.1", node.APIServerIP,
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc."+node.ClusterDomain)
	if err != nil {
		return nil, err
	}
	// An aggregated API server in a Pod recognises the aggregator by this certificate.
	proxyCA, proxy, err := newChain("sandbox front proxy", frontProxyName)
	if err != nil {
		return nil, err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, err
	}
	const administrator = ",admin,admin,system:masters\n"
	token, ownToken := rand.Text(), rand.Text()
	for name, data := range map[string][]byte{
		"ca.crt": ca.Cert, "serving.crt": serving.Cert, "serving.key": serving.Key,
		"proxy-ca.crt": proxyCA.Cert, "proxy.crt": proxy.Cert, "proxy.key": proxy.Key,
		"accounts.key": signingKey,
		"tokens.csv":   []byte(token + administrator + ownToken + administrator),
	} {
		if err := os.WriteFile(name, data, 0o600); err != nil {
			return nil, err
		}
	}
	return &credentials{ca: ca, token: token, ownToken: ownToken}, nil
}

func newChain(authority, host string, aliases ...string) (ca, leaf *pki.Pair, err error) {
	if ca, err = pki.NewCA(authority); err != nil {
		return nil, nil, err
	}
	leaf, err = ca.Issue(host, aliases...)
	return ca, leaf, err
}
