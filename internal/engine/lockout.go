package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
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
func (n *run) approveExemptions(p *prepared) {
	for _, task := range p.plan.Tasks {
		if job, exempts := task.Job.(model.Exempt); exempts {
			n.guards = append(n.guards, job.Webhooks...)
		}
	}
	for _, item := range p.Items {
		if !meta.IsWebhookConfiguration(item.Ref) || item.Meta == nil {
			continue
		}
		if slices.ContainsFunc(item.Meta.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == exemption.Manager }) {
			n.noteExemption(item.Ref) // A killed run has left it.
		}
	}
}

func (n *run) noteExemption(configuration bundle.Ref) {
	if !slices.Contains(n.exempted, configuration) {
		n.exempted = append(n.exempted, configuration)
	}
}

// pastOwnWebhooks makes a write of the record, the lock or a backup. If that keeps failing because one of the release's own
// webhooks is down, it exempts such writes by this user from that webhook, which stays as strict for all others.
func (n *run) pastOwnWebhooks(ctx context.Context, write func() error) error {
	const (
		// patience covers the moment in which the server does not know a backend that has just turned ready.
		patience = 3 * time.Second
		// tries are made after that, since the server also takes a moment to learn of an exemption.
		tries = 20
	)
	began := time.Now() // One call to a webhook that hangs may take half of the time that there is.
	err := write()
	for try := 0; try < tries && kube.WebhookDown(err); err = write() {
		if time.Since(began) > patience {
			down := slices.DeleteFunc(slices.Clone(n.guards), func(w *topology.Webhook) bool { return !strings.Contains(err.Error(), `"`+w.Name+`"`) })
			if len(down) == 0 {
				return err
			}
			if exemptErr := n.exemptFrom(ctx, down); exemptErr != nil {
				return fmt.Errorf("%w; and the record and lock could not be exempted from that webhook: %s. "+
					"Repair its backend, or use an account that may update its configuration", err, exemptErr.Error())
			}
			try++
		}
		if kube.Sleep(ctx, 250*time.Millisecond) != nil {
			return err
		}
	}
	return err
}

func (n *run) exemptFrom(ctx context.Context, webhooks []*topology.Webhook) error {
	n.exempting.Lock()
	defer n.exempting.Unlock()
	for _, w := range webhooks {
		added, err := exemption.Add(ctx, n.c, n.name, w.Configuration, w.Name)
		if added || !kube.Rejected(err) {
			n.noteExemption(w.Configuration) // A write may fail after it has taken effect.
		}
		if err != nil {
			return err
		}
		if added {
			n.warnOf(w.Configuration, "webhook "+w.Name+" is down; your writes of Dunnage's own record, lock and backups skip it in this run", "")
		}
	}
	return nil
}

// removeExemptions comes last in a run, however that has ended, since the release of the lock may need them.
func (n *run) removeExemptions(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordTime)
	defer cancel()
	for _, configuration := range n.exempted {
		if err := exemption.Remove(ctx, n.c, configuration); err != nil {
			n.warnOf(configuration, fmt.Sprintf("may still exempt your writes of Dunnage's own record, lock and backups: %v", err),
				"The next run that changes the release takes the exemption off")
		}
	}
}

func (n *run) warnOf(configuration bundle.Ref, summary, hint string) {
	f := plan.Finding{Severity: plan.Warning, Code: code.WebhookSkipped, Ref: configuration, Summary: summary, Hint: hint}
	n.result.Findings = append(n.result.Findings, f)
	n.emit(plan.Event{Type: plan.EventNoted, Ref: f.Ref, Finding: &f})
}
