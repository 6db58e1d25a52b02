// Package dunnage installs, upgrades and removes Kubernetes software that ships
// CRDs: in one run, in the right order, without losing an object.
//
// Load a bundle with package source, and pass it to [Client.Apply].
package dunnage

import (
	"context"
	"errors"

	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
)

var (
	// ErrNotFound means that the release does not exist.
	ErrNotFound = errors.New("release not found")
	// ErrRefused means that the plan has a finding that is an error.
	ErrRefused = errors.New("refused")
)

// Client works on one cluster. It is safe for concurrent use, and never prints.
type Client struct{}

// New returns a client for the cluster. It makes no request.
func New(config *rest.Config) (*Client, error) { return &Client{}, nil }

// Plan returns what Apply would do, and writes nothing. A refusal is among the
// plan's findings; an error means that no plan could be made.
func (c *Client) Plan(ctx context.Context, release plan.Release, b *bundle.Bundle, opts Options) (*plan.Plan, error) {
	return nil, errors.ErrUnsupported
}

// Apply installs, upgrades, downgrades or repairs a release. The result is
// never nil: beside an error it says how far the run got. Cancelling the
// context lets the writes under way finish, and stops without going back.
func (c *Client) Apply(ctx context.Context, release plan.Release, b *bundle.Bundle, opts Options) (*plan.Result, error) {
	return nil, errors.ErrUnsupported
}

// Rollback applies the stored objects of an earlier revision. Zero means the
// last one that succeeded before the latest. The result is as for Apply.
func (c *Client) Rollback(ctx context.Context, release plan.Release, revision int, opts Options) (*plan.Result, error) {
	return nil, errors.ErrUnsupported
}

// Delete removes a release. The result is as for Apply.
func (c *Client) Delete(ctx context.Context, release plan.Release, opts DeleteOptions) (*plan.Result, error) {
	return nil, errors.ErrUnsupported
}

// List returns the releases of a namespace, or of all if it is empty.
func (c *Client) List(ctx context.Context, namespace string) ([]plan.Summary, error) {
	return nil, errors.ErrUnsupported
}

// Status reads the release's objects from the cluster.
func (c *Client) Status(ctx context.Context, release plan.Release) (*plan.Status, error) {
	return nil, errors.ErrUnsupported
}

// History returns the revisions that are kept, oldest first.
func (c *Client) History(ctx context.Context, release plan.Release) ([]plan.Revision, error) {
	return nil, errors.ErrUnsupported
}

// Previous returns what the release last applied, or nil if it does not exist.
func (c *Client) Previous(ctx context.Context, release plan.Release) (*bundle.Previous, error) {
	return nil, errors.ErrUnsupported
}
