package engine

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/exemption"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// exemptions is what a run may exempt its record and lock from, and what it has. The steps and the lock's renewal use it concurrently.
// The mutex is never locked during a request: a step's write may be waiting for the renewal, which needs an exemption itself.
type exemptions struct {
	mu       sync.Mutex
	approved []model.Admitter
	// toRemove has the webhook configurations and policies that may have an exemption.
	toRemove []bundle.Ref
	warnings plan.Findings
}

// approveExemptions lets the run exempt its record and lock from the webhooks and policies that an approved plan has shown.
func (r *run) approveExemptions(p *prepared) {
	for _, task := range p.plan.Tasks {
		if job, exempts := task.Job.(model.Exempt); exempts {
			r.exemptions.approve(job.From)
		}
	}
	for _, item := range p.Items {
		hasMatchConditions := meta.IsWebhookConfiguration(item.Ref) || topology.IsPolicy(item.Ref)
		if !hasMatchConditions || item.Meta == nil {
			continue
		}
		if slices.ContainsFunc(item.Meta.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == exemption.Manager }) {
			r.exemptions.removeLater(item.Ref) // A run that was killed has left an exemption.
		}
	}
}

func (e *exemptions) approve(from []model.Admitter) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.approved = append(e.approved, from...)
}

func (e *exemptions) removeLater(object bundle.Ref) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !slices.Contains(e.toRemove, object) {
		e.toRemove = append(e.toRemove, object)
	}
}

// causing returns the approved webhooks that an error shows to be down, and the approved webhooks and policies whose denial it is.
func (e *exemptions) causing(err error) []model.Admitter {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(e.approved), func(from model.Admitter) bool {
		if from.IsPolicy() {
			return !kube.DeniedByPolicy(err, from.Name)
		}
		isDown := kube.WebhookDown(err) && kube.NamesWebhook(err, from.Name)
		denies := from.IfDenies && kube.DeniedByWebhook(err, from.Name)
		return !isDown && !denies
	})
}

// withExemption makes a write of the record, a lock or a backup. If that keeps failing because of one of the release's own webhooks
// or policies, it exempts such writes by this user, as far as is approved. Every other write is still checked.
func (r *run) withExemption(ctx context.Context, write func() error) error {
	const (
		// gracePeriod covers the moment in which the API server does not know yet of a backend that has just turned ready.
		gracePeriod = 3 * time.Second
		// maxTries counts from the end of the grace period. The API server also takes a moment to learn of an exemption.
		maxTries = 20
	)
	began := time.Now() // The grace period is a time and not a count, since one call to a webhook that hangs may take 30 seconds.
	tries := 0
	var err error
	// If the context ends, the write's last error says more than the context's.
	_ = kube.Backoff{First: 250 * time.Millisecond}.Poll(ctx, func() (done bool, _ error) {
		err = write()
		inGracePeriod := time.Since(began) <= gracePeriod
		if inGracePeriod && kube.WebhookDown(err) {
			return false, nil
		}
		causes := r.exemptions.causing(err)
		if len(causes) == 0 || tries == maxTries {
			return true, nil
		}
		if exemptErr := r.exemptFrom(ctx, causes, kube.Denied(err)); exemptErr != nil {
			wayOut := "Repair its backend, or use an account that may update its configuration"
			if kube.Denied(err) {
				wayOut = "Use an account that may update " + causes[0].Object.String()
			}
			err = fmt.Errorf("%w; and the record and lock could not be exempted from it: %s. %s", err, exemptErr.Error(), wayOut)
			return true, nil
		}
		if !inGracePeriod {
			tries++
		}
		return false, nil
	})
	return err
}

func (r *run) exemptFrom(ctx context.Context, causes []model.Admitter, denied bool) error {
	for _, from := range causes {
		added, err := exemption.Add(ctx, r.cluster, r.name, from)
		if added || !kube.Rejected(err) {
			r.exemptions.removeLater(from.Object) // A write may fail after it has taken effect.
		}
		if err != nil {
			return err
		}
		if added {
			cause := "webhook " + from.Name + " is down"
			if from.IsPolicy() {
				cause = "policy " + from.Name + " has denied a write"
			} else if denied {
				cause = "webhook " + from.Name + " has denied a write"
			}
			r.warnOfExemption(from.Object, cause+"; your writes of Dunnage's own record, lock and backups skip it in this run", "")
		}
	}
	return nil
}

// removeExemptions restores the webhook configurations and policies, even if the run has been cancelled.
// By then the lock is released, so nothing else uses the exemptions.
func (r *run) removeExemptions(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()
	for _, object := range r.exemptions.toRemove {
		if err := exemption.Remove(ctx, r.cluster, object); err != nil {
			r.warnOfExemption(object, fmt.Sprintf("may still exempt your writes of Dunnage's own record, lock and backups: %v", err),
				"The next run that changes the release takes the exemption off")
		}
	}
	r.result.Findings = append(r.result.Findings, r.exemptions.warnings...)
}

// warnOfExemption tells the user at once. The result gets the warning when the run ends.
func (r *run) warnOfExemption(object bundle.Ref, summary, hint string) {
	finding := plan.Finding{Severity: plan.Warning, Code: code.WebhookSkipped, Ref: object, Summary: summary, Hint: hint}
	r.emit(plan.Event{Type: plan.EventNoted, Ref: object, Finding: &finding})
	r.exemptions.mu.Lock()
	defer r.exemptions.mu.Unlock()
	r.exemptions.warnings = append(r.exemptions.warnings, finding)
}
