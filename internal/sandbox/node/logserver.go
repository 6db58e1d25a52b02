package node

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"dunnage.dev/dunnage/internal/sandbox/pki"
)

const kubeletSocket = "kubelet.sock"

// serveLogs serves the part of the kubelet's API that is behind pods/log.
func (n *Node) serveLogs() error {
	// The API server has no CA for kubelets, and takes any certificate.
	self, err := pki.NewCA(Name)
	if err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(self.Cert, self.Key)
	if err != nil {
		return err
	}
	listener, err := tls.Listen("unix", kubeletSocket, &tls.Config{Certificates: []tls.Certificate{pair}})
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", n.containerLogs)
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "the sandbox's node serves only logs", http.StatusNotImplemented)
	})
	go func() { _ = http.Serve(listener, mux) }()
	return nil
}

// containerLogs trusts the query: the API server has checked it.
func (n *Node) containerLogs(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	number := func(name string) (int, bool) {
		value, err := strconv.Atoi(query.Get(name))
		return value, err == nil
	}
	log := n.findLog(r.PathValue("namespace"), r.PathValue("pod"), r.PathValue("container"), query.Get("previous") == "true")
	if log == nil {
		problem := "is waiting to start"
		if query.Get("previous") == "true" {
			problem = "has no earlier run"
		}
		http.Error(w, fmt.Sprintf("container %q in pod %q %s", r.PathValue("container"), r.PathValue("pod"), problem), http.StatusBadRequest)
		return
	}
	since, _ := time.Parse(time.RFC3339, query.Get("sinceTime"))
	if seconds, ok := number("sinceSeconds"); ok {
		since = time.Now().Add(-time.Duration(seconds) * time.Second)
	}
	room, limited := number("limitBytes")
	lines, next, more := log.from(0)
	if tail, ok := number("tailLines"); ok {
		lines = lines[max(0, len(lines)-tail):]
	}
	for {
		for _, line := range lines {
			if line.at.Before(since) {
				continue
			}
			text := line.text + "\n"
			if query.Get("timestamps") == "true" {
				text = line.at.UTC().Format(time.RFC3339Nano) + " " + text
			}
			if limited && len(text) >= room {
				_, _ = fmt.Fprint(w, text[:room])
				return
			}
			room -= len(text)
			_, _ = fmt.Fprint(w, text)
		}
		if more == nil || query.Get("follow") != "true" || http.NewResponseController(w).Flush() != nil {
			return
		}
		select {
		case <-more:
			lines, next, more = log.from(next)
		case <-r.Context().Done():
			return
		}
	}
}

func (n *Node) findLog(namespace, podName, containerName string, previous bool) *log {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, p := range n.pods {
		for _, c := range p.containers {
			if p.object.Namespace == namespace && p.object.Name == podName && c.spec.Name == containerName {
				return c.logOf(previous)
			}
		}
	}
	return nil
}

func (c *container) logOf(previous bool) *log {
	c.mu.Lock()
	defer c.mu.Unlock()
	// While the container backs off, the run that ended last is both the latest and the previous.
	if previous && c.status.State.Waiting == nil {
		return c.previous
	}
	return c.log
}
