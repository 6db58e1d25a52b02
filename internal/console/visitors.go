package console

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"dunnage.dev/dunnage/internal/console/live"
	"dunnage.dev/dunnage/internal/kube"
)

var (
	errNoToken = errors.New("the request has no bearer token; open the console through its proxy, which signs you in")
	errFull    = errors.New("the console has as many visitors as it can serve; try again in a minute")
	errBusy    = errors.New("you have too many requests under way; close some tabs")
)

// visitorLimits bound what a console behind a proxy keeps and does for its visitors.
type visitorLimits struct {
	// visitors is the most at once, and newcomers the most unknown tokens that are being checked at once.
	visitors, newcomers int
	// requests is the most that one visitor has under way, event streams included.
	requests int
	// A visitor is dropped after making no request for idle. Until then, their token is checked again every recheck.
	idle, recheck time.Duration
	each          live.Limits
}

func defaultVisitorLimits() visitorLimits {
	return visitorLimits{
		visitors: 64, newcomers: 8, requests: 16, idle: 2 * time.Minute, recheck: 5 * time.Second,
		each: live.Limits{Watches: 200, Poll: poll, Bytes: 16 << 20},
	}
}

// visitors gives each bearer token a console of its own, with its own clients, caches and watches.
// Visitors share only the templates and the connections to the API server, so nothing that one has read can reach another.
type visitors struct {
	ctx       context.Context
	options   Options
	pages     templates
	cluster   *anonymous
	limits    visitorLimits
	newcomers *semaphore.Weighted

	mu      sync.Mutex
	present map[digest]*visitor
}

type visitor struct {
	key     digest
	console http.Handler
	// ctx ends when the visitor is dropped, and with it their watches and their requests.
	ctx    context.Context
	cancel context.CancelFunc

	// These are guarded by visitors.mu.
	requests int
	lastSeen time.Time
}

func newVisitors(ctx context.Context, cluster *anonymous, options Options, pages templates, limits visitorLimits) *visitors {
	return &visitors{
		ctx: ctx, options: options, pages: pages, cluster: cluster, limits: limits,
		newcomers: semaphore.NewWeighted(int64(limits.newcomers)), present: map[digest]*visitor{},
	}
}

// ServeHTTP passes a request to the console of its visitor.
func (vs *visitors) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path == "/healthz":
		w.WriteHeader(http.StatusOK)
		return
	case isAsset(r):
		http.FileServerFS(assets).ServeHTTP(w, r)
		return
	}
	v, err := vs.admit(r.Context(), tokenOf(r))
	if err != nil {
		vs.turnAway(w, r, err)
		return
	}
	defer vs.finish(v)
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(v.ctx, cancel)()
	v.console.ServeHTTP(w, r.WithContext(ctx))
}

func (vs *visitors) turnAway(w http.ResponseWriter, r *http.Request, err error) {
	status := http.StatusBadGateway
	switch {
	case errors.Is(err, errNoToken), errors.Is(err, errRefused):
		status = http.StatusUnauthorized
		w.Header().Set("WWW-Authenticate", "Bearer")
	case errors.Is(err, errBusy):
		status = http.StatusTooManyRequests
	case errors.Is(err, errFull):
		status = http.StatusServiceUnavailable
	}
	vs.pages.fail(w, r, status, err.Error())
}

// admit returns the visitor of a token, and counts a request of theirs, which the caller must finish.
// It checks the token for every request, so that one which has been revoked gets nothing from a cache.
func (vs *visitors) admit(ctx context.Context, token string) (*visitor, error) {
	switch {
	case !IsWord(token):
		return nil, errNoToken
	case vs.cluster.hasRefused(token):
		return nil, errRefused
	}
	v, err := vs.begin(digestOf(token))
	if err != nil {
		return nil, err
	}
	if v == nil {
		return vs.admitNewcomer(ctx, token)
	}
	// If the cluster is down, the visitor's own pages say so, and recover by themselves.
	if err := vs.cluster.check(ctx, token); errors.Is(err, errRefused) {
		v.cancel()
		vs.finish(v)
		return nil, err
	}
	return v, nil
}

// admitNewcomer builds nothing, and takes nobody's place, until the cluster has accepted the token.
func (vs *visitors) admitNewcomer(ctx context.Context, token string) (*visitor, error) {
	waiting, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if vs.newcomers.Acquire(waiting, 1) != nil {
		return nil, errFull
	}
	defer vs.newcomers.Release(1)
	if err := vs.cluster.check(ctx, token); err != nil {
		return nil, err
	}
	vs.mu.Lock()
	defer vs.mu.Unlock()
	key := digestOf(token)
	if v := vs.find(key); v != nil { // Another tab was quicker.
		return v, vs.count(v)
	}
	if !vs.makeRoom() {
		return nil, errFull
	}
	v := &visitor{key: key, requests: 1}
	v.ctx, v.cancel = context.WithCancel(vs.ctx)
	c, err := newConsole(v.ctx, vs.cluster.as(token), vs.options, vs.pages, vs.limits.each)
	if err != nil {
		v.cancel()
		return nil, err
	}
	v.console, vs.present[key] = c.routes(), v
	go vs.attend(v, token)
	return v, nil
}

// begin counts a request of a visitor who is present. It returns nil for any other.
func (vs *visitors) begin(key digest) (*visitor, error) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	v := vs.find(key)
	if v == nil {
		return nil, nil
	}
	return v, vs.count(v)
}

func (vs *visitors) finish(v *visitor) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	v.requests--
	v.lastSeen = time.Now()
}

// attend drops a visitor who has been idle for too long, or whose token has stopped working.
// The API server does not end a watch whose token has expired, so an open page would not notice by itself.
func (vs *visitors) attend(v *visitor, token string) {
	for kube.Sleep(v.ctx, vs.limits.recheck) == nil {
		vs.mu.Lock()
		if v.requests == 0 && time.Since(v.lastSeen) > vs.limits.idle {
			v.cancel()
		}
		vs.mu.Unlock()
		if errors.Is(vs.cluster.check(v.ctx, token), errRefused) {
			v.cancel()
		}
	}
	vs.mu.Lock()
	defer vs.mu.Unlock()
	if vs.present[v.key] == v {
		delete(vs.present, v.key)
	}
}

// The methods below need the lock.

func (vs *visitors) find(key digest) *visitor {
	if v := vs.present[key]; v != nil && v.ctx.Err() == nil {
		return v
	}
	return nil
}

func (vs *visitors) count(v *visitor) error {
	if v.requests >= vs.limits.requests {
		return errBusy
	}
	v.requests++
	return nil
}

// makeRoom drops the visitor who has been idle for longest, if the console is full. It reports false if nobody is idle.
func (vs *visitors) makeRoom() bool {
	if len(vs.present) < vs.limits.visitors {
		return true
	}
	var oldest *visitor
	for _, v := range vs.present {
		isOlder := oldest == nil || v.lastSeen.Before(oldest.lastSeen)
		if v.requests == 0 && isOlder {
			oldest = v
		}
	}
	if oldest == nil {
		return false
	}
	oldest.cancel()
	delete(vs.present, oldest.key)
	return true
}
