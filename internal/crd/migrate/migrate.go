// Package migrate rewrites the stored objects of a CRD in its storage version,
// so that its other versions can be removed.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// Options are the settings of a migration. The callbacks are called one at a time.
type Options struct {
	// OnProgress is told how many objects have been rewritten.
	OnProgress func(done, total int)
	// BeforeRewrite is called once, after the dry run has passed, if there is
	// anything to rewrite. It is the moment for a backup.
	BeforeRewrite func(context.Context) error
	// OnFinding receives the findings that do not stop the migration.
	OnFinding func(plan.Finding)
	// AcceptLoss goes ahead despite the finding rewrite-loses.
	AcceptLoss bool
	// Project, if set, returns a view of an object without the values that the caller
	// is about to replace or delete. A conversion webhook may drop those. It is called concurrently.
	Project func(*unstructured.Unstructured) *unstructured.Unstructured
}

// Result is what a migration did.
type Result struct {
	// Objects is the number of objects that are now in the storage version.
	Objects int    `json:"objects"`
	Storage string `json:"storage"`
	// Dropped are the versions that were taken out of storedVersions.
	Dropped []string `json:"dropped,omitempty"`
}

// Error says why objects could not be rewritten. storedVersions is untouched.
type Error struct {
	CRD      string
	Findings plan.Findings
	// Refused is set if the dry run stopped the migration, before any write.
	Refused bool
	cause   error
}

func (e *Error) Error() string {
	var causes []string
	for _, f := range e.Findings {
		if len(f.Details) > 0 {
			f.Summary += " (" + f.Details[0] + ")"
		}
		causes = append(causes, f.Summary)
	}
	return "migrate " + e.CRD + ": " + strings.Join(causes, "; ")
}

// Unwrap returns the error that cut the migration short, if one did.
func (e *Error) Unwrap() error { return e.cause }

// AcceptLoss marks the errors with the code rewrite-loses as accepted, in place.
func AcceptLoss(findings plan.Findings) {
	for i, f := range findings {
		if f.Code == code.RewriteLoses && f.Severity == plan.Error {
			findings[i] = remedy.Accepted(findings[i])
		}
	}
}

// Check finds out what a rewrite would do to each object, and counts them. It writes nothing. The CRD must be as
// the cluster has it. A webhook that cannot be called gives an error, not a finding.
func Check(ctx context.Context, c *kube.Cluster, crd *meta.CRD) (objects int, findings plan.Findings, err error) {
	m, err := newMigration(c, crd, nil, Options{})
	if err != nil {
		return 0, nil, err
	}
	return m.check(ctx, true)
}

// CheckAdmission is Check without the search for lost fields, for objects that will be rewritten in another version than today's.
func CheckAdmission(ctx context.Context, c *kube.Cluster, crd *meta.CRD) (objects int, findings plan.Findings, err error) {
	m, err := newMigration(c, crd, nil, Options{})
	if err != nil {
		return 0, nil, err
	}
	return m.check(ctx, false)
}

// maxRounds is how often Run rewrites all objects, if someone keeps changing the CRD meanwhile.
const maxRounds = 3

// Run is the step of Perform that rewrites. It rewrites every object in the storage version, moves the managedFields
// entries of other versions to it, and trims storedVersions. It does nothing if
// storedVersions lists the storage version alone. After a failure or a kill, run it again.
func Run(ctx context.Context, c *kube.Cluster, crdName string, opts Options) (Result, error) {
	for attempt := 1; ; attempt++ {
		crd, err := c.CRD(ctx, crdName)
		if err != nil {
			return Result{}, fmt.Errorf("read CRD %s: %w", crdName, err)
		}
		result := Result{Storage: meta.StorageVersion(crd)}
		old := meta.OutdatedVersions(crd)
		if len(old) == 0 {
			return result, nil
		}
		m, err := newMigration(c, crd, nil, opts)
		if err != nil {
			return result, err
		}
		result.Objects, err = m.run(ctx)
		if err != nil {
			return result, err
		}
		err = m.trim(ctx)
		if err == nil {
			result.Dropped = old
		}
		if !errors.Is(err, errUnsettled) || attempt == maxRounds {
			return result, err
		}
		if result.Objects > 0 {
			opts.BeforeRewrite = nil // The backup of the first round has the objects as they were.
		}
	}
}

// Retire is the last step of Perform. It moves the managedFields entries that name these versions, and writes
// only the objects that have one. An object gets such an entry from any write
// through a version, stored or not, and once that version is removed every
// server-side apply to the object fails. Versions that are gone already may be
// named too, which repairs that.
func Retire(ctx context.Context, c *kube.Cluster, crdName string, versions []string, opts Options) error {
	if len(versions) == 0 {
		return nil
	}
	crd, err := c.CRD(ctx, crdName)
	if err != nil {
		return fmt.Errorf("read CRD %s: %w", crdName, err)
	}
	if storage := meta.StorageVersion(crd); slices.Contains(versions, storage) {
		return fmt.Errorf("cannot retire version %s of %s: it is the storage version", storage, crdName)
	}
	m, err := newMigration(c, crd, versions, opts)
	if err == nil {
		_, err = m.run(ctx)
	}
	return err
}

func (m *migration) run(ctx context.Context) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	settled, err := m.awaitStorage(ctx)
	if err != nil {
		return 0, err
	}
	if m.retiring != nil {
		// After a rewrite, an entry is left to move only if someone has written through an old version since.
		found, err := m.hasAny(ctx, m.needs)
		if !found {
			return 0, m.failure(nil, err, true)
		}
	}
	total, findings, err := m.check(ctx, true)
	if err != nil {
		return 0, m.failure(nil, err, true)
	}
	if err := m.judge(findings); err != nil {
		return 0, err
	}
	if total == 0 && m.retiring != nil {
		return 0, nil
	}
	if total > 0 && m.opts.BeforeRewrite != nil {
		if err := m.opts.BeforeRewrite(ctx); err != nil {
			return 0, err
		}
	}
	if err := <-settled; err != nil {
		return 0, err
	}
	return m.rewriteAll(ctx, total)
}

// judge passes on the findings that let the migration go ahead, and returns the others as an error.
func (m *migration) judge(findings plan.Findings) error {
	if m.opts.AcceptLoss {
		AcceptLoss(findings)
	}
	var refusals plan.Findings
	for _, f := range findings {
		if f.Severity == plan.Error {
			refusals = append(refusals, f)
		} else if m.opts.OnFinding != nil {
			m.opts.OnFinding(f)
		}
	}
	return m.failure(refusals, nil, true)
}

// failure returns an *Error, or nil if there is neither a finding nor a cause.
func (m *migration) failure(findings plan.Findings, cause error, refused bool) error {
	if cause != nil {
		findings = append(findings, plan.Finding{
			Severity: plan.Error, Code: code.RewriteFailed, Ref: meta.CRDRef(m.crd.Name),
			Summary: cause.Error(),
			Hint:    "run it again once the cause is gone; the old versions stay readable until then",
		})
	}
	if len(findings) == 0 {
		return nil
	}
	return &Error{CRD: m.crd.Name, Findings: findings, Refused: refused, cause: cause}
}
