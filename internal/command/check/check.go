// Package check finds what is wrong with a bundle before anything installs it:
// on its own, against an older bundle, and against a cluster's stored objects.
// Only Live makes requests, and those only read.
package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	baseversion "k8s.io/component-base/version"

	"dunnage.dev/dunnage/bundle"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/permit"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// Options say where a bundle would be installed.
type Options struct {
	// Namespace is that of objects that name none. Empty means "default".
	Namespace string
	// KubeVersion, such as "1.34", decides which built-in APIs exist. Empty means
	// the version that this program was built for.
	KubeVersion string
}

// Subject is a bundle that is ready to be checked.
type Subject struct {
	desired   *model.Desired
	namespace string
	version   *version.Version
	// objects are the desired objects, with their namespaces set and without duplicates. A hook appears once for each form
	// that it has.
	objects []*model.DesiredObject
	index   *topology.Index
	// crds are the CRDs that the API server would accept.
	crds []*definition
	// kinds has every kind that the bundle defines; it is nil for one whose CRD is unusable.
	kinds map[schema.GroupKind]*definition
	// refusals are the findings about the CRDs that it would reject.
	refusals plan.Findings
}

// definition is a usable CRD of a bundle.
type definition struct {
	*model.DesiredItem
	validator *crdschema.Validator
}

// New prepares a bundle.
func New(ctx context.Context, b *bundle.Bundle, opts Options) (*Subject, error) {
	s := &Subject{namespace: cmp.Or(opts.Namespace, "default"), kinds: map[schema.GroupKind]*definition{}}
	given, err := version.ParseGeneric(cmp.Or(opts.KubeVersion, baseversion.DefaultKubeBinaryVersion))
	if err != nil {
		return nil, fmt.Errorf("%q is not a version of Kubernetes, such as 1.34.0", opts.KubeVersion)
	}
	s.version = version.MajorMinor(given.Major(), given.Minor())
	s.desired = Resolve(b, s.namespace)
	for _, item := range s.desired.Items {
		if item.IsHook() {
			s.objects = append(s.objects, item.Hooks...)
		} else {
			s.objects = append(s.objects, item.Desired)
		}
	}
	s.index = indexOf(s.objects)
	return s, s.define(ctx)
}

// Resolve puts a bundle's objects in their namespaces and folds duplicates, with no cluster.
func Resolve(b *bundle.Bundle, namespace string) *model.Desired {
	return planner.ResolveBundle(b, planner.RenderedRelease(namespace), nil)
}

// KubeVersion returns the version that the bundle is checked for, such as "1.34".
func (s *Subject) KubeVersion() string { return s.version.String() }

// Objects returns the number of distinct objects.
func (s *Subject) Objects() int { return len(s.desired.Items) }

// Findings returns what is wrong with the bundle on its own.
func (s *Subject) Findings(ctx context.Context) (plan.Findings, error) {
	_, findings := planner.Render(s.desired.Bundle, s.namespace)
	customResources, err := s.validateCustomResources(ctx)
	findings = slices.Concat(findings, s.refusals, customResources)
	for _, rule := range []func(*Subject) plan.Findings{duplicates, builtIns, providers, services, helmPlacement, nameConflicts} {
		findings = append(findings, rule(s)...)
	}
	return s.desired.Secrets.Findings(findings), err
}

// CRDFindings returns only the findings about the bundle's CRDs, for a check that ignores its other objects.
func (s *Subject) CRDFindings() plan.Findings {
	findings := slices.Concat(s.desired.Findings, s.refusals, builtIns(s), nameConflicts(s))
	findings = slices.DeleteFunc(findings, func(f plan.Finding) bool { return !meta.IsCRD(f.Ref) })
	if len(s.kinds) == 0 {
		findings = append(findings, noCRDs())
	}
	return findings
}

// Accept returns the findings with those that a permit covers marked as
// accepted. A permit covers any warning, and the errors that a publisher may intend.
func Accept(findings plan.Findings, permits []plan.Permit) plan.Findings {
	findings = append(plan.Findings{}, findings...)
	for i, f := range findings {
		acceptableError := f.Severity == plan.Error && slices.Contains(acceptableErrors(), f.Code)
		acceptable := f.Severity == plan.Warning || acceptableError
		if acceptable && permit.Covers(permits, f.Code, f.Ref) {
			findings[i].Severity, findings[i].Hint = plan.Accepted, ""
		}
	}
	return findings
}

// Acceptable returns the codes for which a permit can have an effect.
func Acceptable() []plan.Code {
	return append(acceptableErrors(), code.FieldDropped,
		code.CRDNarrows, code.CRDRemoved, code.DefaultChanges, code.DeprecatedAPI, code.Duplicate, code.DuplicateKey, code.HelmCRDs,
		code.InvalidHint, code.MissingService, code.OutsideKind, code.OwnedNotShipped, code.RemovedAPI, code.RuntimeKind, code.StatusFieldLost)
}

func acceptableErrors() []plan.Code {
	return []plan.Code{code.FieldInUse, code.ObjectsInvalid, code.StoredVersionRemoved}
}

// about returns a finding at the line of one of an object's fields.
func about(o bundle.Object, field string, severity plan.Severity, c plan.Code, summary, hint string) plan.Finding {
	return plan.Finding{Severity: severity, Code: c, Ref: o.Ref(), Origin: o.OriginOf(field), Summary: summary, Hint: hint}
}

// refsOf names objects for Finding.Affected.
func refsOf(objects []*model.DesiredObject) []bundle.Ref {
	var refs []bundle.Ref
	for _, desired := range tally.First(objects) {
		refs = append(refs, desired.Ref())
	}
	return refs
}
