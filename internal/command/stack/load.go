package stack

import (
	"context"
	"errors"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/source/load"
)

// maxRenderings bounds how often a release is rendered. Only charts that look up each other's random values never settle.
const maxRenderings = 10

// loader renders the members of a stack. A chart may ask which kinds the cluster has, or look an object up, and the answer
// may lie in another member. So each is rendered again for as long as the others' objects change an answer that it was given.
type loader struct {
	members []*member
	options load.Options
	// index has the members' objects as the last round has left them.
	index *index
	// questions has what each member's last rendering asked about the others, and failures has that rendering's error.
	questions map[*member]*upcoming
	failures  map[*member]error
}

// loadAll gives each member its bundle or its findings. The catalog is nil where there is no cluster.
func loadAll(ctx context.Context, members []*member, options load.Options, served *catalog.Catalog) (kinds, error) {
	l := &loader{members: members, options: options, questions: map[*member]*upcoming{}, failures: map[*member]error{}}
	known := place(members, served)
	for round := 0; ; round++ {
		l.index = indexOf(members, served)
		outdated := slices.DeleteFunc(slices.Clone(members), l.isCurrent)
		switch {
		case len(outdated) == 0:
			return known, l.err()
		case round >= maxRenderings*len(members):
			return nil, outdated[0].wrap(errors.New("its chart and another's look each other up, and never give the same objects twice"))
		case round > 1:
			// Two charts that each ship a CRD only if it is missing would take turns for ever if they were rendered together.
			outdated = outdated[:1]
		}
		l.render(ctx, outdated)
		if err := context.Cause(ctx); err != nil {
			return nil, err
		}
		known = place(members, served)
	}
}

// render renders some members side by side, each against the objects that the others have now.
func (l *loader) render(ctx context.Context, members []*member) {
	failures := make([]error, len(members))
	var group errgroup.Group
	group.SetLimit(parallelism())
	for i, m := range members {
		options := l.options
		l.questions[m] = &upcoming{asker: m, index: l.index}
		options.Release, options.Namespace, options.Previous, options.Upcoming = m.Name, m.Namespace, m.previous, l.questions[m]
		group.Go(func() error {
			m.bundle, m.findings, failures[i] = m.Load(ctx, options)
			return nil
		})
	}
	_ = group.Wait() // One member's failure does not stop the others: it may be for lack of a kind that they define.
	for i, m := range members {
		l.failures[m] = failures[i]
		m.lookedUp = slices.DeleteFunc(slices.Clone(l.questions[m].lookups), func(wanted bundle.Ref) bool { return wanted.Name == "" })
	}
}

// parallelism is how many releases are rendered or planned at a time. That keeps the processors busy while some wait for a server.
func parallelism() int { return 2 * runtime.GOMAXPROCS(0) }

func (l *loader) isCurrent(m *member) bool {
	asked := l.questions[m]
	return asked != nil && asked.sameAnswers(l.index)
}

func (l *loader) err() error {
	var all []error
	for _, m := range l.members {
		if err := l.failures[m]; err != nil {
			all = append(all, m.wrap(err))
		}
	}
	return errors.Join(all...)
}
