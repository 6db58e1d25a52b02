package origin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"

	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/controller/capped"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/load"
)

// Child loads a release's sources and exits, if a Loader started this process.
// Otherwise it returns. Call it first in main and in TestMain.
func Child() {
	transport := capped.Parent()
	if transport == nil {
		return
	}
	ctx, p := context.Background(), parent{&http.Client{Transport: transport}}
	a, err := p.work(ctx)
	a.Findings = boundFindings(a.Findings)
	if err != nil {
		a.Error = boundText(err.Error())
	}
	if err := p.send(ctx, a); err != nil {
		_ = p.send(ctx, answer{Error: boundText(err.Error())}) // If this fails too, there is nobody else to tell.
	}
	os.Exit(0)
}

// parent is the controller, as a child sees it.
type parent struct{ client *http.Client }

func (p parent) work(ctx context.Context) (a answer, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			a, err = answer{}, fmt.Errorf("internal error: %v", cause)
		}
	}()
	j, err := p.readJob(ctx)
	if err != nil {
		return a, err
	}
	r := j.Request
	sources := make([]load.Given, len(r.Sources))
	for i, s := range r.Sources {
		if sources[i], err = s.given(); err != nil {
			return a, err
		}
		sources[i].Route.Guard, sources[i].Route.Source = p, i
	}
	if len(j.Probes) > 0 {
		changed := func(probe fetch.Probe) bool { return !sources[probe.Source].Route.Unchanged(ctx, probe) }
		a.Unchanged = !slices.ContainsFunc(j.Probes, changed)
		return a, nil
	}
	options := load.Options{
		Release: r.Release, Namespace: r.Namespace, VerifyKey: r.VerifyKey, Adopt: r.Adopt, Patches: r.Patches,
		Previous: &bundle.Previous{Revision: j.Revision, Bundle: j.Previous.bundle(), Earlier: p},
	}
	if j.HasCluster {
		options.Cluster = &rest.Config{Host: "http://" + clusterRoute, Transport: p.client.Transport}
	}
	loaded, err := load.Confined(ctx, sources, options)
	return answer{
		Bundle: toWire(loaded.Bundle), Findings: loaded.Findings, Probes: loaded.Probes, Rendered: loaded.Rendered, LookedUp: loaded.LookedUp,
	}, err
}

func (p parent) post(ctx context.Context, route string, header http.Header, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+route, body)
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	return p.client.Do(request)
}

func (p parent) readJob(ctx context.Context) (j job, _ error) {
	response, err := p.post(ctx, jobRoute, nil, nil)
	if err != nil {
		return j, err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return j, err
	}
	err = kjson.Unmarshal(text, &j) // Unlike encoding/json, it does not turn integers into floats.
	return j, err
}

func (p parent) send(ctx context.Context, a answer) error {
	text, err := json.Marshal(a)
	if err != nil {
		return err
	}
	weight := int64(len(text)) + a.Bundle.overhead()
	response, err := p.post(ctx, answerRoute, http.Header{weightHeader: {strconv.FormatInt(weight, 10)}}, bytes.NewReader(text))
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// DialContext asks the parent to connect through its guard, and to relay the connection.
func (p parent) DialContext(ctx context.Context, _, address string) (net.Conn, error) {
	stream, far := capped.NewStream()
	// ctx limits only the dialing. The request must last as long as the connection.
	lasting, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	closeAll := func() { _ = far.Close(); hangUp() }
	defer context.AfterFunc(ctx, closeAll)()
	response, err := p.post(lasting, dialRoute+"?address="+url.QueryEscape(address), nil, io.NopCloser(far))
	if err != nil {
		closeAll()
		return nil, fetch.Cause(err)
	}
	if response.StatusCode != http.StatusOK {
		err := dialError(response)
		closeAll()
		_ = response.Body.Close()
		return nil, err
	}
	go func() {
		_, _ = io.Copy(far, response.Body)
		closeAll()
		_ = response.Body.Close()
	}()
	return stream, nil
}

func dialError(response *http.Response) error {
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	var refused refusal.Error
	if response.StatusCode == http.StatusForbidden && json.Unmarshal(text, &refused) == nil {
		return &refused
	}
	return errors.New(string(bytes.TrimSpace(text)))
}
