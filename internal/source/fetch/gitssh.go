package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	gitssh "github.com/go-git/go-git/v5/plumbing/transport/ssh"
	"golang.org/x/crypto/ssh"

	"dunnage.dev/dunnage/internal/source/limit"
)

// sshSession is git's upload-pack over a connection that the guard has made. Go-git's SSH client
// takes no dialer, and reads the proxy and the ssh_config of the process.
type sshSession struct {
	in  io.WriteCloser
	out io.Reader
}

// openSSH returns a session that is closed when the context ends.
func (r Route) openSSH(ctx context.Context, endpoint *transport.Endpoint) (*sshSession, error) {
	address := net.JoinHostPort(strings.Trim(endpoint.Host, "[]"), strconv.Itoa(cmp.Or(endpoint.Port, 22)))
	config, err := r.Login.sshConfig(cmp.Or(endpoint.User, "git"), address)
	if err != nil {
		return nil, err
	}
	conn, err := r.Guard.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	secured, channels, requests, err := ssh.NewClientConn(conn, address, config)
	if err != nil {
		return nil, err
	}
	command, err := ssh.NewClient(secured, channels, requests).NewSession()
	if err != nil {
		return nil, err
	}
	in, inErr := command.StdinPipe()
	out, outErr := command.StdoutPipe()
	session := &sshSession{in, limit.Reader(out, Redact(endpoint.String()), limit.SourceBytes)}
	return session, errors.Join(inErr, outErr, command.Start("git-upload-pack '"+strings.ReplaceAll(endpoint.Path, "'", `'\''`)+"'"))
}

func (l Login) sshConfig(user, address string) (*ssh.ClientConfig, error) {
	if len(l.sshKey) == 0 || l.server != server(&url.URL{Scheme: "ssh", Host: address}) {
		return nil, fmt.Errorf("there is no Secret with an ssh-privatekey for %s", address)
	}
	key, err := ssh.ParsePrivateKey(l.sshKey)
	if errors.As(err, new(*ssh.PassphraseMissingError)) {
		key, err = ssh.ParsePrivateKeyWithPassphrase(l.sshKey, []byte(l.password))
	}
	if err != nil {
		return nil, errors.New("the Secret's ssh-privatekey is not a private key, or its password is not the key's passphrase")
	}
	config := &ssh.ClientConfig{User: user, Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}}
	switch {
	case len(l.knownHosts) > 0:
		return config, trustHosts(config, l.knownHosts, address)
	case l.insecure:
		config.HostKeyCallback = ssh.InsecureIgnoreHostKey()
		return config, nil
	}
	return nil, errors.New("the Secret has no known_hosts to recognise the server by")
}

// trustHosts makes config accept the host keys in knownHosts. It writes a temporary file, since the parser reads only files.
func trustHosts(config *ssh.ClientConfig, knownHosts []byte, address string) error {
	file, err := os.CreateTemp("", "dunnage-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.Write(knownHosts)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	known, err := gitssh.NewKnownHostsDb(file.Name())
	if err != nil {
		return errors.New("the Secret's known_hosts is not in the form that ssh-keyscan writes")
	}
	config.HostKeyCallback, config.HostKeyAlgorithms = known.HostKeyCallback(), known.HostKeyAlgorithms(address)
	return nil
}

func (s *sshSession) AdvertisedReferencesContext(context.Context) (*packp.AdvRefs, error) {
	offer := packp.NewAdvRefs()
	err := offer.Decode(s.out)
	if errors.Is(err, packp.ErrEmptyInput) {
		return nil, transport.ErrRepositoryNotFound
	}
	transport.FilterUnsupportedCapabilities(offer.Capabilities)
	return offer, err
}

func (s *sshSession) UploadPack(_ context.Context, request *packp.UploadPackRequest) (*packp.UploadPackResponse, error) {
	if err := errors.Join(request.UploadRequest.Encode(s.in), pktline.NewEncoder(s.in).EncodeString("done\n")); err != nil {
		return nil, err
	}
	_ = s.in.Close() // The server may have finished already.
	response := packp.NewUploadPackResponse(request)
	return response, response.Decode(io.NopCloser(s.out))
}
