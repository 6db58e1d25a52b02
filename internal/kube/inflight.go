package kube

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

// requestDump is where API Priority and Fairness lists the requests that wait or execute.
const requestDump = "/debug/api_priority_and_fairness/dump_requests"

// WritesInFlight identifies the creates, updates and patches of a resource that the API server which answers has begun and
// not finished. It reports false if that cannot be known, as for a user who may not read the server's list of requests.
func (c *Cluster) WritesInFlight(ctx context.Context, resource schema.GroupResource) (_ sets.Set[string], known bool) {
	dump, err := c.rest.Get().AbsPath(requestDump).Param("includeRequestDetails", "1").DoRaw(ctx)
	if err != nil {
		return nil, false
	}
	return writesIn(string(dump), resource)
}

// writesIn reads a dump, which is a table with commas between its columns. A user's name may have commas too, so a row is
// searched and not split by position. A dump counts only if it has the request for itself: then it lists those that execute.
func writesIn(dump string, resource schema.GroupResource) (_ sets.Set[string], complete bool) {
	writes := sets.New[string]()
	isWrite := func(cell string) bool { return cell == "create" || cell == "update" || cell == "patch" }
	isOfResource := func(cell string) bool {
		return strings.HasPrefix(cell, "/apis/"+resource.Group+"/") && slices.Contains(strings.Split(cell, "/"), resource.Resource)
	}
	for row := range strings.Lines(dump) {
		cells := strings.Split(row, ",")
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		complete = complete || slices.Contains(cells, requestDump)
		path, arrival := slices.IndexFunc(cells, isOfResource), slices.IndexFunc(cells, isTime)
		if path < 0 || !slices.ContainsFunc(cells, isWrite) {
			continue
		}
		if arrival < 0 {
			return nil, false
		}
		writes.Insert(cells[arrival] + " " + cells[path])
	}
	return writes, complete
}

func isTime(text string) bool {
	_, err := time.Parse(time.RFC3339Nano, text)
	return err == nil
}
