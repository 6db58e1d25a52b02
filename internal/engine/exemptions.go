package engine

import (
	"context"
	"fmt"
	"slices"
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

// approveExemptions lets the run exempt its record and lock from the webhooks that an approved plan has shown.
func (r *run) approveExemptions(p *prepared) {
	for _, task := range p.plan.Tasks {
		if job, exempts := task.Job.(model.Exempt); exempts {
			r.exemptable = append(r.exemptable, job.Webhooks...)
		}
	}
	for _, item := range p.Items {
		if !meta.IsWebhookConfiguration(item.Ref) || item.Meta == nil {
			continue
		}
		if slices.ContainsFunc(item.Meta.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == exemption.Manager }) {
			r.noteExemption(item.Ref) // A run that was killed has left an exemption, which this run removes.
		}
	}
}

func (r *run) noteExemption(configuration bundle.Ref) {
	if !slices.Contains(r.exempted, configuration) {
		r.exempted = append(r.exempted, configuration)
	}
}

// withWebhookExemption makes a write of the record, the lock or a backup. If that keeps failing because one of the release's own
// webhooks is down, it exempts such writes by this user from that webhook, which still checks every other write.
func (r *run) withWebhookExemption(ctx context.Context, write func() error) error {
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
		if !kube.WebhookDown(err) || tries == maxTries {
			return true, nil
		}
		if time.Since(began) <= gracePeriod {
			return false, nil
		}
		down := slices.DeleteFunc(slices.Clone(r.exemptable), func(w *topology.Webhook) bool { return !kube.NamesWebhook(err, w.Name) })
		if len(down) == 0 {
			return true, nil
		}
		if exemptErr := r.exemptFrom(ctx, down); exemptErr != nil {
			err = fmt.Errorf("%w; and the record and lock could not be exempted from that webhook: %s. "+
				"Repair its backend, or use an account that may update its configuration", err, exemptErr.Error())
			return true, nil
		}
		tries++
		return false, nil
	})
	return err
}

func (r *run) exemptFrom(ctx context.Context, webhooks []*topology.Webhook) error {
	r.exempting.Lock()
	defer r.exempting.Unlock()
	for _, w := range webhooks {
		added, err := exemption.Add(ctx, r.cluster, r.name, w.Configuration, w.Name)
		if added || !kube.Rejected(err) {
			r.noteExemption(w.Configuration) // A write may fail after it has taken effect.
		}
		if err != nil {
			return err
		}
		if added {
			summary := "webhook " + w.Name + " is down; your writes of Dunnage's own record, lock and backups skip it in this run"
			r.warnOfExemption(w.Configuration, summary, "")
		}
	}
	return nil
}

// removeExemptions restores the webhook configurations, even if the run has been cancelled.
func (r *run) removeExemptions(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()
	for _, configuration := range r.exempted {
		if err := exemption.Remove(ctx, r.cluster, configuration); err != nil {
			r.warnOfExemption(configuration, fmt.Sprintf("may still exempt your writes of Dunnage's own record, lock and backups: %v", err),
				"The next run that changes the release takes the exemption off")
		}
	}
}

func (r *run) warnOfExemption(configuration bundle.Ref, summary, hint string) {
	r.report(plan.Finding{Severity: plan.Warning, Code: code.WebhookSkipped, Ref: configuration, Summary: summary, Hint: hint})
}
