package source_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/plumbing/transport/server"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"dunnage.dev/dunnage/source"
)

func sshKey(t *testing.T) (ssh.Signer, string) {
	_, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	must(t, err)
	block, err := ssh.MarshalPrivateKey(key, "")
	must(t, err)
	return signer, string(pem.EncodeToMemory(block))
}

// uploadPack answers one connection as an SSH server that runs git-upload-pack in dir.
func uploadPack(conn net.Conn, config *ssh.ServerConfig, dir string) error {
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return err
	}
	go ssh.DiscardRequests(requests)
	channel, commands, err := (<-channels).Accept()
	if err != nil {
		return err
	}
	command := <-commands
	repo := strings.Split(string(command.Payload), "'")[1]
	session, err := server.NewServer(server.NewFilesystemLoader(osfs.New(dir))).NewUploadPackSession(&transport.Endpoint{Path: repo + "/.git"}, nil)
	if err != nil {
		return err
	}
	offer, err := session.AdvertisedReferences()
	if err != nil {
		return err
	}
	request := packp.NewUploadPackRequest()
	if err := errors.Join(command.Reply(true, nil), offer.Encode(channel), request.Decode(channel)); err != nil {
		return err
	}
	response, err := session.UploadPack(context.Background(), request)
	if err != nil {
		return err
	}
	return errors.Join(response.Encode(channel), channel.CloseWrite())
}

func TestGitOverSSH(t *testing.T) {
	inFolder(t, "-- org/repo/deploy/a.yaml --\n"+configMap("a"))
	commit(t, "org/repo", "")
	dir, err := os.Getwd()
	must(t, err)
	host, _ := sshKey(t)
	user, userFile := sshKey(t)
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.Equal(key.Marshal(), user.PublicKey().Marshal()) {
			return nil, errors.New("unknown key")
		}
		return nil, nil
	}}
	config.AddHostKey(host)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { _ = listener.Close() }()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			if uploadPack(conn, config, dir) != nil {
				_ = conn.Close() // The client reports it.
			}
		}
	}()
	location := "ssh://git@" + listener.Addr().String() + "/org/repo//deploy"
	t.Setenv("SSH_KNOWN_HOSTS", filepath.Join(dir, "known_hosts"))

	write(t, "known_hosts", "")
	refused(t, "key is unknown", source.Options{}, location)
	write(t, "known_hosts", knownhosts.Line([]string{listener.Addr().String()}, host.PublicKey()))
	refused(t, "unable to authenticate", source.Options{}, location)
	write(t, ".config/.ssh/id_ed25519", userFile)
	equal(t, names(load(t, source.Options{}, location)), "a")
}
