//go:build unix

package main

import (
	"context"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/tools/clientcmd"

	"dunnage.dev/dunnage/internal/kube"
)

// blindWidth is how many objects the blind rewrite applies at once.
const blindWidth = 32

// rewriteBlindly measures the least that a migration must do: one write of each object, with no read, check or backup.
// The change to the CRD comes before, and is not measured.
func (b *bench) rewriteBlindly(ctx context.Context, p *plane, count int) (cost, error) {
	w, err := b.withUnmanaged(ctx, p, count)
	if err != nil {
		return cost{}, err
	}
	both := crd(w.group(0), version("v1", false, sizeAndColour), version("v2", true, sizeAlone))
	if err := p.apply(ctx, "customresourcedefinitions", both); err != nil {
		return cost{}, err
	}
	live, err := p.CRD(ctx, "widgets."+w.group(0))
	if err != nil {
		return cost{}, err
	}
	if err := p.AwaitCRD(ctx, live); err != nil {
		return cost{}, err
	}
	original, _, err := parse("widgets", widget(w.group(0), w.namespace, "other"))
	if err != nil {
		return cost{}, err
	}
	original.SetAPIVersion(w.group(0) + "/v2")
	return p.measureSelf(ctx, func(c *kube.Cluster) error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(blindWidth)
		for i := range count {
			group.Go(func() error {
				object := original.DeepCopy()
				object.SetName(object.GetName() + strconv.Itoa(i))
				_, err := c.Apply(ctx, kube.Resource(live, "v2"), object, kube.Write{Manager: "someone"})
				return err
			})
		}
		return group.Wait()
	})
}

// measureSelf is run for work that this process does, through the tools' account and relay.
func (p *plane) measureSelf(ctx context.Context, work func(*kube.Cluster) error) (cost, error) {
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(p.dir, "kubeconfig"))
	if err != nil {
		return cost{}, err
	}
	c, err := kube.New(config)
	if err != nil {
		return cost{}, err
	}
	earlier, err := p.requests(ctx)
	if err != nil {
		return cost{}, err
	}
	forgetPeak()
	before, start := ownUsage(), time.Now()
	if err := work(c); err != nil {
		return cost{}, err
	}
	wall, after := time.Since(start), ownUsage()
	requests, err := p.requests(ctx)
	return cost{wall: wall, cpu: after.cpu - before.cpu, peak: after.peak, requests: requests - earlier}, err
}

func ownUsage() cost {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for a wrong argument.
	return cost{cpu: time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), peak: peakOf(&usage)}
}
