package migrate

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/crd/conversion"
	"dunnage.dev/dunnage/internal/crd/stream"
	"dunnage.dev/dunnage/internal/crd/writer"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// ErrNoRoundTrip means that objects cannot be converted to a version and back until it is the storage version.
var ErrNoRoundTrip = errors.New("the round trip cannot be made before the storage version moves")

// RoundTripOptions adjust RoundTrip.
type RoundTripOptions struct {
	// Project is as in Options.
	Project func(*unstructured.Unstructured) *unstructured.Unstructured
	// OnObject, if set, is called for each object, concurrently.
	OnObject func()
	// EachSaved, if set, calls fn with the objects that the run has backed up. If a client has written an object
	// through the new version since then, the loss has happened already, and only the saved copy can show it.
	EachSaved func(ctx context.Context, fn func(*unstructured.Unstructured) error) error
}

// RoundTrip converts every object of a CRD to a version and back with the CRD's webhook, and reports the values that do
// not come back. It writes nothing. The CRD must be as the cluster has it.
func RoundTrip(ctx context.Context, c *kube.Cluster, crd *meta.CRD, version string, opts RoundTripOptions) (plan.Findings, error) {
	m, err := newMigration(c, crd, nil, Options{Project: opts.Project})
	if err != nil {
		return nil, err
	}
	var (
		found losses
		total atomic.Int64
		// passed has the resourceVersion of each object that loses nothing, by UID.
		passed sync.Map
	)
	err = m.each(ctx, func(ctx context.Context, obj *unstructured.Unstructured) error {
		total.Add(1)
		if opts.OnObject != nil {
			opts.OnObject()
		}
		lost, err := m.writer.LostInConversion(ctx, obj, version)
		if writer.IsLoss(err) && version != m.storage {
			return fmt.Errorf("%w: %s", ErrNoRoundTrip, err.Error())
		}
		if err == nil && writer.OnlyStatus(lost) {
			passed.Store(obj.GetUID(), obj.GetResourceVersion())
		}
		return m.noteLoss(&found, obj, lost, err)
	}, nil)
	if err != nil {
		return nil, err
	}
	findings := m.lossFindings(&found, version, int(total.Load()))
	if opts.EachSaved == nil {
		return findings, nil
	}
	dropped, err := m.droppedSinceBackup(ctx, version, opts, &passed)
	return append(findings, dropped...), err
}

// droppedSinceBackup makes the round trip with the saved copies of the objects that have been written since.
func (m *migration) droppedSinceBackup(
	ctx context.Context, version string, opts RoundTripOptions, passed *sync.Map,
) (plan.Findings, error) {
	var dropped tally.Objects
	err := stream.FanOut(ctx, stream.WriteWidth, func(ctx context.Context, workers *stream.Workers) error {
		return opts.EachSaved(ctx, func(saved *unstructured.Unstructured) error {
			now, exists := passed.LoadAndDelete(saved.GetUID())
			if !exists || now == saved.GetResourceVersion() {
				return nil
			}
			workers.Go(func() error {
				lost, err := m.writer.LostFromCopy(ctx, saved, version)
				if !writer.OnlyStatus(lost) {
					dropped.Add(m.ref(saved), strings.Join(lost, ", "))
				}
				return err
			})
			return nil
		})
	})
	if errors.Is(err, conversion.ErrUnreachable) {
		err = nil // The live objects have been checked, and the backup has the rest.
	}
	summary := fmt.Sprintf("%s had fields that do not come back from a conversion to %s, and a write during this run has dropped them",
		tally.Of(dropped.Count(), "object"), version)
	return dropped.Finding(m.refusal(summary,
		"restore them from this run's backup with --overwrite, and correct the conversion webhook; or accept the loss")), err
}
