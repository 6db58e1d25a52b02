package origin

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"dunnage.dev/dunnage/bundle"
)

// sendEarlier writes the bundles of a release's earlier revisions, one on each line, until the child hangs up.
func (c childJob) sendEarlier(ctx context.Context, w io.Writer) error {
	if c.request.Previous == nil {
		return nil
	}
	release, err := c.readers.Acquire(ctx, c.request.Namespace)
	if err != nil {
		return err
	}
	defer release()
	previous, err := c.request.Previous(ctx)
	if err != nil || previous == nil || previous.Earlier == nil {
		return err
	}
	for b, err := range previous.Earlier.Bundles(ctx) {
		if err != nil {
			return err
		}
		hungUp := json.NewEncoder(w).Encode(toWire(b)) != nil
		if hungUp {
			break
		}
	}
	return nil
}

// Bundles is the child's side of sendEarlier. It makes the parent a bundle.History.
func (p parent) Bundles(ctx context.Context) iter.Seq2[*bundle.Bundle, error] {
	return func(yield func(*bundle.Bundle, error) bool) {
		response, err := p.post(ctx, earlierRoute, nil, nil)
		if err != nil {
			yield(nil, err)
			return
		}
		defer func() { _ = response.Body.Close() }()
		for lines := bufio.NewReader(response.Body); ; {
			line, err := lines.ReadBytes('\n')
			if errors.Is(err, io.EOF) {
				return
			}
			var w wireBundle
			if err == nil {
				err = kjson.Unmarshal(line, &w)
			}
			if !yield(w.bundle(), err) || err != nil {
				return
			}
		}
	}
}
