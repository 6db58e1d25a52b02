package fetch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
	gitssh "github.com/go-git/go-git/v5/plumbing/transport/ssh"
	"golang.org/x/crypto/ssh"

	"dunnage.dev/dunnage/internal/source/limit"
)

// uploader is the part of git's protocol that a fetch needs.
type uploader interface {
	AdvertisedReferencesContext(context.Context) (*packp.AdvRefs, error)
	UploadPack(context.Context, *packp.UploadPackRequest) (*packp.UploadPackResponse, error)
}

// receive fetches the objects of one commit, without its history where the
// server allows that. It speaks to the transport itself because go-git's clone
// takes its HTTP client from a global and bounds nothing. If into is nil,
// it only resolves the ref.
func (r Route) receive(
	ctx context.Context, endpoint *transport.Endpoint, ref string, into storer.Storer, stall time.Duration,
) (hash plumbing.Hash, err error) {
	web := r.transport(nil)
	defer web.close()
	ctx, progress := watch(ctx, stall)
	defer progress.stop() // That closes the session.
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}()
	var session uploader
	switch {
	case endpoint.Protocol != "ssh":
		progress.timer.Stop() // The HTTP client watches each request itself.
		session, err = openSession(ctx, githttp.NewClient(r.client(web)), endpoint, nil)
	case r.Confined():
		session, err = r.openSSH(ctx, endpoint)
	default:
		session, err = openSession(ctx, gitssh.DefaultClient, endpoint, sshAuth(cmp.Or(endpoint.User, "git")))
	}
	if err != nil {
		return hash, gitCause(err)
	}
	offer, err := session.AdvertisedReferencesContext(ctx)
	if err != nil {
		return hash, gitCause(err)
	}
	refs, err := offer.AllReferences()
	if err != nil {
		return hash, err
	}
	hash, err = resolve(refs, ref)
	if err != nil || into == nil {
		return hash, err
	}
	request, err := packRequest(offer, hash)
	if err != nil {
		return hash, err
	}
	response, err := session.UploadPack(ctx, request)
	if err != nil {
		return hash, gitCause(err)
	}
	progress.reader = limit.Reader(packOf(request, response), Redact(endpoint.String()), limit.SourceBytes)
	return hash, packfile.UpdateObjectStorage(into, progress)
}

// openSession returns a session that is closed when the context ends. Over SSH,
// go-git ignores the context while it connects, or while it waits for the references.
func openSession(
	ctx context.Context, client transport.Transport, endpoint *transport.Endpoint, auth transport.AuthMethod,
) (transport.UploadPackSession, error) {
	var session transport.UploadPackSession
	opened := make(chan error, 1)
	go func() {
		var err error
		session, err = client.NewUploadPackSession(endpoint, auth)
		if err == nil {
			context.AfterFunc(ctx, func() { _ = session.Close() })
		}
		opened <- err
	}()
	select {
	case err := <-opened:
		return session, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func packRequest(offer *packp.AdvRefs, hash plumbing.Hash) (*packp.UploadPackRequest, error) {
	request := packp.NewUploadPackRequestFromCapabilities(offer.Capabilities)
	// Azure DevOps refuses a client without multi_ack, which go-git strikes from every offer. A fetch that has nothing yet
	// negotiates nothing, so the capability changes no answer. Only go-git's own server lacks it, and refuses it.
	if !strings.HasPrefix(strings.Join(offer.Capabilities.Get(capability.Agent), ""), "go-git/") {
		if err := request.Capabilities.Set(capability.MultiACKDetailed); err != nil {
			return nil, err
		}
	}
	tips := slices.Collect(maps.Values(offer.References))
	isHead := offer.Head != nil && *offer.Head == hash
	isTip := isHead || slices.Contains(tips, hash)
	if !isTip && !offer.Capabilities.Supports(capability.AllowReachableSHA1InWant) {
		request.Wants = tips // The commit can be had only as a part of the history.
		return request, nil
	}
	request.Wants = []plumbing.Hash{hash}
	if !offer.Capabilities.Supports(capability.Shallow) {
		return request, nil
	}
	request.Depth = packp.DepthCommits(1)
	return request, request.Capabilities.Set(capability.Shallow)
}

// packOf returns the pack in a response, without the progress messages between its parts.
func packOf(request *packp.UploadPackRequest, response io.Reader) io.Reader {
	switch {
	case request.Capabilities.Supports(capability.Sideband64k):
		return sideband.NewDemuxer(sideband.Sideband64k, response)
	case request.Capabilities.Supports(capability.Sideband):
		return sideband.NewDemuxer(sideband.Sideband, response)
	}
	return response
}

// sshAuth offers the agent's keys, and the default keys that have no passphrase.
func sshAuth(user string) transport.AuthMethod {
	return &gitssh.PublicKeysCallback{User: user, Callback: func() (signers []ssh.Signer, _ error) {
		if agent, err := gitssh.NewSSHAgentAuth(user); err == nil {
			signers, _ = agent.Callback() // If the agent fails, the key files may still work.
		}
		home, _ := os.UserHomeDir()
		for _, name := range []string{"id_ed25519", "id_ecdsa", "id_rsa"} {
			if key, err := gitssh.NewPublicKeysFromFile(user, filepath.Join(home, ".ssh", name), ""); err == nil {
				signers = append(signers, key.Signer)
			}
		}
		return signers, nil
	}}
}

// gitCause leaves out the page that a server sends with a refusal.
func gitCause(err error) error {
	for _, cause := range []error{transport.ErrRepositoryNotFound, transport.ErrAuthenticationRequired, transport.ErrAuthorizationFailed} {
		if errors.Is(err, cause) {
			return cause
		}
	}
	if errors.As(err, new(*packp.ErrUnexpectedData)) {
		return errors.New("the server's answer is not git's")
	}
	return err
}
