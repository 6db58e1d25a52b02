package remotetest

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/plumbing/transport/server"
	"golang.org/x/crypto/ssh"
)

// Commit commits all that is in a folder, and tags it if tag is not empty.
func Commit(t *testing.T, dir, tag string) plumbing.Hash {
	t.Helper()
	repo, err := git.PlainOpen(dir)
	if err != nil {
		repo, err = git.PlainInit(dir, false)
	}
	must(t, err)
	tree, err := repo.Worktree()
	must(t, err)
	must(t, tree.AddWithOptions(&git.AddOptions{All: true}))
	author := &object.Signature{Name: "test", Email: "test@example.com", When: time.Now()}
	hash, err := tree.Commit("change", &git.CommitOptions{Author: author})
	must(t, err)
	if tag != "" {
		_, err = repo.CreateTag(tag, hash, &git.CreateTagOptions{Tagger: author, Message: tag})
		must(t, err)
	}
	return hash
}

// Git serves the repositories below dir over git's smart HTTP protocol.
func Git(dir string) http.Handler {
	repositories := server.NewServer(server.NewFilesystemLoader(osfs.New(dir)))
	answer := func(w http.ResponseWriter, r *http.Request) error {
		repo, isPack := strings.CutSuffix(strings.TrimSuffix(r.URL.Path, "/info/refs"), "/git-upload-pack")
		session, err := repositories.NewUploadPackSession(&transport.Endpoint{Path: repo + "/.git"}, nil)
		if err != nil || repo == r.URL.Path {
			return errors.New("not found")
		}
		offer, err := session.AdvertisedReferences()
		if err != nil {
			return err
		}
		if !isPack {
			offer.Prefix = [][]byte{[]byte("# service=git-upload-pack"), pktline.Flush}
			return offer.Encode(w)
		}
		request := packp.NewUploadPackRequest()
		if err := request.Decode(r.Body); err != nil {
			return err
		}
		response, err := session.UploadPack(r.Context(), request)
		if err != nil {
			return err
		}
		return response.Encode(w)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := answer(w, r); err != nil {
			http.Error(w, err.Error(), http.StatusNotFound)
		}
	})
}

// SSHKey returns a new key, also as its file.
func SSHKey(t *testing.T) (ssh.Signer, string) {
	_, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	must(t, err)
	block, err := ssh.MarshalPrivateKey(key, "")
	must(t, err)
	return signer, string(pem.EncodeToMemory(block))
}

// SSH serves the repositories below dir to one user, and returns its address on loopback.
func SSH(t *testing.T, dir string, host ssh.Signer, user ssh.PublicKey) string {
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.Equal(key.Marshal(), user.Marshal()) {
			return nil, errors.New("unknown key")
		}
		return nil, nil
	}}
	config.AddHostKey(host)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			if uploadPack(t.Context(), conn, config, dir) != nil {
				_ = conn.Close() // The client reports it.
			}
		}
	}()
	return listener.Addr().String()
}

// uploadPack answers one connection as an SSH server that runs git-upload-pack in dir.
func uploadPack(ctx context.Context, conn net.Conn, config *ssh.ServerConfig, dir string) error {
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
	repositories := server.NewServer(server.NewFilesystemLoader(osfs.New(dir)))
	session, err := repositories.NewUploadPackSession(&transport.Endpoint{Path: repo + "/.git"}, nil)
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
	response, err := session.UploadPack(ctx, request)
	if err != nil {
		return err
	}
	return errors.Join(response.Encode(channel), channel.CloseWrite())
}
