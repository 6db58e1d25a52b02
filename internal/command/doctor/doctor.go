// Package doctor finds what is wrong with the CRDs of any cluster, whoever installed them, and repairs one finding at a time.
//
// Examine only gets and lists. It reads discovery and the CRDs, shows the metadata of every object to each check in one pass,
// and then lets the checks conclude. Fix plans a repair for one finding, asks, and makes it.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
)

// Options are the settings of Examine. The zero value is safe.
type Options struct {
	// Now is the time by which ages and certificates are judged. Zero means the present.
	Now time.Time
}

// Report is what Examine has found.
type Report struct {
	// Findings have the worst last. What could not be read is among them, with the severity plan.Unchecked.
	Findings []Finding `json:"findings"`
	// CRDs and Objects count what was examined.
	CRDs    int `json:"crds"`
	Objects int `json:"objects"`
}

// check looks for one kind of trouble.
type check struct {
	// see, if set, is shown the metadata of every object but Events, by one call at a time. It must make no request, and must
	// copy what it keeps: a pointer to the object would keep the whole page in memory.
	see func(catalog.Kind, *metav1.PartialObjectMetadata)
	// conclude is called after the pass, at the same time as that of the other checks. What it cannot read is a finding from
	// unchecked, and no error, so that the other findings are still reported.
	conclude func(context.Context) []Finding
}

// checks lists the checks. Each function starts one for an examination.
func checks() []func(*examination) check {
	return []func(*examination) check{
		checkStoredVersions,
		checkOwnerVersions,
		checkValidity,
		checkControllers,
		checkHelm,
		checkStuck,
	}
}

// Examine reads a cluster with get and list requests alone. An error means that the cluster could not be examined at all.
func Examine(ctx context.Context, cluster *kube.Cluster, opts Options) (Report, error) {
	e, err := newExamination(ctx, cluster, opts)
	if err != nil {
		return Report{}, err
	}
	return e.run(ctx)
}

func (e *examination) run(ctx context.Context) (Report, error) {
	var started []check
	for _, start := range checks() {
		started = append(started, start(e))
	}
	if err := e.pass(ctx, started); err != nil {
		return Report{}, fmt.Errorf("list the cluster's objects: %w", err)
	}
	found, err := kube.Map(ctx, started, func(c check) ([]Finding, error) { return c.conclude(ctx), nil })
	if err != nil {
		return Report{}, fmt.Errorf("examine the cluster: %w", err)
	}
	report := Report{Findings: append(e.unlistedFindings(), slices.Concat(found...)...), CRDs: len(e.crds)}
	for _, count := range e.counts {
		report.Objects += count
	}
	slices.SortStableFunc(report.Findings, func(a, b Finding) int {
		return cmp.Or(tally.BySeverity(a.Finding, b.Finding), cmp.Compare(a.Code, b.Code), a.Ref.Compare(b.Ref))
	})
	return report, nil
}
