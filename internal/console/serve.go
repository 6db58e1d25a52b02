package console

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"dunnage.dev/dunnage/internal/console/live"
	"dunnage.dev/dunnage/internal/console/read"
	"dunnage.dev/dunnage/internal/kube"
)

const (
	// maxStreams is how many event streams stay open. Further pages poll, because a browser opens only six connections to a host.
	maxStreams = 4
	pollMillis = 3000
	// debounce lets changes that happen together arrive before a page is read again.
	debounce = 150 * time.Millisecond
	// maxRest limits the pause between two reads of a page, which is otherwise twice as long as the last read took.
	maxRest = 5 * time.Second
	// probeEvery is the least time between two checks of a stream that the cluster answers.
	probeEvery = 2 * time.Second
)

type failure struct {
	Error string `json:"error"`
}

func statusOf(err error) int {
	switch {
	case err == nil:
		return http.StatusOK
	case errors.As(err, &badRequest{}):
		return http.StatusBadRequest
	case errors.As(err, &read.AmbiguousKindError{}):
		return http.StatusMultipleChoices
	case errors.Is(err, read.ErrAbsent):
		return http.StatusNotFound
	case apierrors.IsForbidden(err):
		return http.StatusForbidden
	}
	return http.StatusBadGateway
}

func serveJSON(w http.ResponseWriter, r *http.Request, route route) {
	data, err := route.answer(r.Context(), r, false)
	if err != nil {
		data = failure{err.Error()}
	}
	writeJSON(w, statusOf(err), data)
}

func writeJSON(w http.ResponseWriter, status int, data any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(data) // The client has gone.
}

func writePage(w http.ResponseWriter, status int, t *template.Template, p page) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	html, err := render(t, p)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.WriteHeader(status)
	_, _ = w.Write(html) // The client has gone.
}

func render(t *template.Template, p page) ([]byte, error) {
	var html bytes.Buffer
	err := t.ExecuteTemplate(&html, "layout", p)
	return html.Bytes(), err
}

// readPage also returns the topics that the page depends on. An error page has topics too, so it recovers by itself.
func (c *console) readPage(ctx context.Context, r *http.Request, route route, quick bool) (*template.Template, page, *live.Interest) {
	ctx, interest := live.Record(ctx)
	data, err := route.answer(ctx, r, quick)
	p := page{Cluster: c.Cluster, Data: data, Status: statusOf(err), Quick: quick, request: r}
	if err != nil {
		ambiguous, _ := errors.AsType[read.AmbiguousKindError](err)
		p.Data, p.Choices = err.Error(), ambiguous.Kinds
		return c.pages["failure"], p, interest
	}
	return c.pages[route.page], p, interest
}

func (c *console) servePage(w http.ResponseWriter, r *http.Request, route route) {
	if isStream(r) {
		c.stream(w, r, route)
		return
	}
	t, p, interest := c.readPage(r.Context(), r, route, !r.URL.Query().Has("whole"))
	c.hub.Want(interest)
	writePage(w, p.Status, t, p)
}

func isStream(r *http.Request) bool { return r.Header.Get("Accept") == "text/event-stream" }

// stream sends a page as a server-sent event, and again whenever it differs. It also says whether the cluster answers,
// which a page that is cached, or slow to fail, does not show.
func (c *console) stream(w http.ResponseWriter, r *http.Request, route route) {
	ctx, control := r.Context(), http.NewResponseController(w)
	stays := c.streams.Add(1) <= maxStreams
	defer c.streams.Add(-1)
	w.Header().Set("Content-Type", "text/event-stream")
	send := func(format string, args ...any) bool {
		_ = control.SetWriteDeadline(time.Now().Add(time.Minute)) // Not every writer has deadlines.
		_, err := fmt.Fprintf(w, format+"\n\n", args...)
		return err == nil && control.Flush() == nil
	}
	var probed time.Time
	sendReachable := func() bool {
		if time.Since(probed) < probeEvery {
			return send(":")
		}
		reachable := c.views.Reachable(ctx)
		probed = time.Now()
		return send("event: cluster\ndata: {\"reachable\": %t}", reachable)
	}
	var last []byte
	for ok := send("retry: %d", pollMillis); ok; {
		began := time.Now()
		t, p, interest := c.readPage(ctx, r, route, false)
		html, err := render(t, p)
		if err != nil || ctx.Err() != nil {
			return
		}
		c.hub.Want(interest)
		if !bytes.Equal(html, last) {
			text, _ := json.Marshal(string(html)) // An event's data must be one line.
			ok, last = send("data: %s", text), html
		}
		ok = ok && sendReachable()
		if !stays {
			send("event: pause\ndata:")
			return
		}
		rested := time.Now().Add(min(2*time.Since(began), maxRest))
		c.hub.Wait(ctx, interest)
		ok = ok && kube.Sleep(ctx, max(debounce, time.Until(rested))) == nil && sendReachable()
	}
}
