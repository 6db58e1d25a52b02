// Package stack plans and runs many releases as one. Each stays an ordinary release, which the engine plans and runs.
// This package adds what lies between them:
//
//	load.go        renders each release for the cluster as the others will leave it
//	upcoming.go    answers what a chart asks about the others
//	uses.go        finds which release uses which other's objects
//	order.go       turns those uses into an order, and into groups of releases that need each other
//	plan.go        plans each release after those that it needs
//	turns.go       orders the steps of a group's releases
//	run.go         runs the releases side by side, each as soon as it may
//	saved.go       keeps a run within a saved plan
//	membership.go  remembers which releases belong to the stack
package stack

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/source/load"
	"dunnage.dev/dunnage/plan"
)

// Stack is the releases of one file, in one environment.
type Stack struct {
	// Name is the name that the file gives the stack, if any. File is the last element of the file's path.
	Name, File string
	// Place is the machine and the path of the file. It is empty for stdin and for helmfile's output, which may come from anywhere.
	Place string
	// Context, if set, is the only context of the kubeconfig on which the stack may run.
	Context       string
	ContextOrigin bundle.Origin
	// DefaultNamespaces are those that this run gives to releases that name none. Only helmfiles can have several.
	DefaultNamespaces []string
	// Releases are in the order of the file. No two have the same name and namespace.
	Releases []*Release
}

// Release is one entry of a stack.
type Release struct {
	plan.Release
	Origin bundle.Origin
	Labels map[string]string
	// InDefaultNamespace is set if the namespace comes from the command, so that another command may install the release elsewhere.
	InDefaultNamespace bool
	// Needs are the releases of the stack that the file says must come first.
	Needs []Need
	// Disabled is set for a release that the file names and does not want installed. It counts as having left the file.
	Disabled bool
	// These add to the Options of a run. The Timeout counts only if the run has none.
	Timeout         time.Duration
	NoWait, NoHooks bool
	Allow           []plan.Permit
	// Load renders the release. It gets the options that describe the release and the cluster, and may be called several times.
	Load func(context.Context, load.Options) (*bundle.Bundle, plan.Findings, error)
}

// Need says that a release comes after another.
type Need struct {
	Release plan.Release `json:"release"`
	// Reason says why, as a clause: "Certificate shop/tls is of a kind that it defines".
	Reason string `json:"reason"`
	// Origin is the place of a need that the file states.
	Origin bundle.Origin `json:"origin,omitzero"`
}

// Options are the settings of a stack's plan and run. The zero value is safe.
type Options struct {
	// Policy and Mode apply to every release. Policy.Reviewed has no effect.
	model.Policy
	model.Mode
	Timeout time.Duration
	// Selectors, if there are any, leave out each release that matches none. Every release also has the labels name and namespace.
	Selectors []labels.Selector
	// Prune deletes the releases that have left the file.
	Prune bool
	// Saved, if set, is a plan that was reviewed earlier, and that the run may not go beyond.
	Saved *Plan
	// Loading has the settings for every release's sources, such as PlainHTTP.
	Loading load.Options
}

// OptionsOf checks the options of a single release, and returns them as those of every release of a stack.
func OptionsOf(o dunnage.Options) (Options, error) {
	goal, err := engine.Settings[dunnage.Scope, dunnage.Instances](o).Goal(plan.OpUpgrade)
	return Options{Policy: goal.Policy, Mode: goal.Mode, Timeout: o.Timeout}, err
}

// Cluster runs stacks on one cluster. All their requests share one limit.
type Cluster struct {
	kube   *kube.Cluster
	config *rest.Config
}

// Connect makes no request.
func Connect(config *rest.Config) (*Cluster, error) {
	c, err := kube.New(config)
	if err != nil {
		return nil, err
	}
	return &Cluster{kube: c, config: config}, nil
}

// selected returns the releases that the selectors match, the disabled ones included.
func (s *Stack) selected(selectors []labels.Selector) ([]*Release, error) {
	if len(selectors) == 0 {
		return s.Releases, nil
	}
	matching := slices.DeleteFunc(slices.Clone(s.Releases), func(r *Release) bool {
		all := labels.Merge(labels.Set{"name": r.Name, "namespace": r.Namespace}, r.Labels)
		return !slices.ContainsFunc(selectors, func(selector labels.Selector) bool { return selector.Matches(all) })
	})
	if len(matching) == 0 {
		return nil, fmt.Errorf("the selector matches no release of %s", s.File)
	}
	return matching, nil
}

// Select returns the stack with only the releases that the selectors match.
func (s *Stack) Select(selectors []labels.Selector) (*Stack, error) {
	part := *s
	var err error
	part.Releases, err = s.selected(selectors)
	return &part, err
}

func enabled(releases []*Release) []*Release {
	return slices.DeleteFunc(slices.Clone(releases), func(r *Release) bool { return r.Disabled })
}
