package scan

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/cluster"
	"dunnage.dev/dunnage/internal/crdcheck"
	"dunnage.dev/dunnage/internal/meta"
)

// cursor is a place in the list of one version.
type cursor struct {
	version string
	next    func() (*unstructured.Unstructured, bool)
	stop    func()
	// head is nil once the list has ended, and err says whether that was early.
	head *unstructured.Unstructured
	err  error
}

func open(ctx context.Context, c *cluster.Cluster, crd *meta.CRD, version string) *cursor {
	at := &cursor{version: version}
	at.next, at.stop = iter.Pull(func(yield func(*unstructured.Unstructured) bool) {
		at.err = c.Each(ctx, cluster.Resource(crd, version), "", func(obj *unstructured.Unstructured) error {
			if !yield(obj) {
				return errors.New("stopped")
			}
			return nil
		})
	})
	at.head, _ = at.next()
	return at
}

// key is what the server sorts a list by.
func (c *cursor) key() string { return c.head.GetNamespace() + "/" + c.head.GetName() }

// each calls fn once for every object, with what each version shows of it. It
// walks the lists side by side, and returns those that a webhook that is down
// held up, if the rest will do.
func each(ctx context.Context, c *cluster.Cluster, crd *meta.CRD, judge *crdcheck.Judge, fn func(views []*unstructured.Unstructured)) (unread []*cursor, err error) {
	var cursors []*cursor
	for _, version := range judge.Versions() {
		at := open(ctx, c, crd, version)
		defer at.stop()
		cursors = append(cursors, at)
	}
	for ctx.Err() == nil {
		var first []*cursor
		for _, at := range cursors {
			switch {
			case at.head == nil:
			case len(first) == 0 || at.key() < first[0].key():
				first = []*cursor{at}
			case at.key() == first[0].key():
				first = append(first, at)
			}
		}
		if len(first) == 0 {
			return unfinished(judge, cursors)
		}
		views := make([]*unstructured.Unstructured, len(first))
		for i, at := range first {
			views[i] = at.head
			at.head, _ = at.next()
		}
		fn(views)
	}
	return nil, context.Cause(ctx)
}

func unfinished(judge *crdcheck.Judge, cursors []*cursor) (unread []*cursor, err error) {
	readable := slices.ContainsFunc(cursors, func(at *cursor) bool { return at.err == nil })
	for _, at := range cursors {
		switch {
		case at.err == nil:
		case cluster.WebhookDown(at.err) && readable && !judge.Needs(at.version):
			if judge.Matters(at.version) {
				unread = append(unread, at)
			}
		default:
			return nil, fmt.Errorf("list %s: %w", at.version, at.err)
		}
	}
	return unread, nil
}
