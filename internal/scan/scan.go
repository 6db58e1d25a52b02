// Package scan finds out what a change to a CRD would do to its stored objects.
package scan

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/cluster"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/plan"
)

// Options adjust a scan.
type Options struct {
	// Project returns an object as the plan will leave it, or nil if the plan removes it.
	Project func(obj *unstructured.Unstructured) *unstructured.Unstructured
	// OnProgress is told how many objects have been judged.
	OnProgress func(done int)
}

// Report is the result of a scan.
type Report struct {
	Objects  int
	Findings plan.Findings
	// Fields are the harms that were found, each a code and a field, sorted.
	Fields []string
	// Fingerprint changes when any stored object does.
	Fingerprint string
}

// Run judges the objects that are stored under live against target.
func Run(ctx context.Context, c *cluster.Cluster, live, target *meta.CRD, opts Options) (Report, error) {
	return Report{}, errors.ErrUnsupported
}
