// Package console serves a cluster's releases, kinds and objects as web pages
// that keep themselves up to date, and as JSON. It cannot write.
package console

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/console/live"
	"dunnage.dev/dunnage/internal/console/read"
	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/plan"
)

var (
	//go:embed assets
	assets embed.FS
	//go:embed pages
	files embed.FS
)

// views is everything that the console can ask of a cluster. A quick read leaves out the parts that are slow to read.
type views interface {
	Releases(ctx context.Context, quick bool) (*view.Releases, error)
	Graph(ctx context.Context, quick bool) (*view.Graph, error)
	Release(ctx context.Context, name plan.Release) (*view.Release, error)
	History(ctx context.Context, name plan.Release, from, to int) (*view.History, error)
	Removal(ctx context.Context, name plan.Release, crds bool) (*view.Removal, error)
	Doctor(ctx context.Context, quick bool) (*view.Diagnosis, error)
	Kinds(ctx context.Context, release, search string, quick bool) (*view.Kinds, error)
	ObjectList(ctx context.Context, kind string, query view.Query, page int) (*view.ObjectList, error)
	Schema(ctx context.Context, kind, version string) (*view.Schema, error)
	Object(ctx context.Context, kind, namespace, name string, quick bool) (*view.Object, error)
	Reachable(ctx context.Context) bool
}

// Options are the settings of a console.
type Options struct {
	// Cluster is the name that every page shows.
	Cluster string
	// Namespace is the namespace to show to a user who may not read all namespaces, until they choose another.
	Namespace string
	// Token is required on every request, even on loopback, where any user of the machine can connect.
	Token string
	// BehindProxy makes the console read with each visitor's own bearer token, and never with the credentials of its configuration.
	// Token is not used then.
	BehindProxy bool
	// ConnectionFlags are added to each command that a page offers, so that it reaches the same cluster.
	ConnectionFlags []string
	// ShowSecrets turns off the redaction of secret values.
	ShowSecrets bool
}

// poll is how often an open page is read again if no watch reports a change.
const poll = 15 * time.Second

// console shows a cluster as one user may see it.
type console struct {
	Options
	views   views
	hub     *live.Hub
	pages   templates
	streams atomic.Int32
}

// New returns the console's handler. It makes no request, and its watches end with the context.
func New(ctx context.Context, config *rest.Config, opts Options) (http.Handler, error) {
	pages, err := parsePages()
	if err != nil {
		return nil, err
	}
	if opts.BehindProxy {
		cluster, err := connectAnonymously(config)
		if err != nil {
			return nil, err
		}
		return secure(newVisitors(ctx, cluster, opts, pages, defaultVisitorLimits())), nil
	}
	if len(opts.Token) < MinToken {
		return nil, fmt.Errorf("the token is shorter than %d characters", MinToken)
	}
	c, err := newConsole(ctx, config, opts, pages, live.Limits{Watches: 400, Poll: poll})
	if err != nil {
		return nil, err
	}
	return secure(c.guard(c.routes())), nil
}

func newConsole(ctx context.Context, config *rest.Config, opts Options, pages templates, limits live.Limits) (*console, error) {
	reading := read.Options{Limits: limits, ConnectionFlags: opts.ConnectionFlags, ShowSecrets: opts.ShowSecrets}
	reader, hub, err := read.New(ctx, config, reading)
	if err != nil {
		return nil, err
	}
	return &console{Options: opts, views: reader, hub: hub, pages: pages}, nil
}

// Serve answers on a listener until the context ends.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ErrorLog:          log.New(io.Discard, "", 0),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
