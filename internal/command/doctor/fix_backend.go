package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/doctor/trace"
	"dunnage.dev/dunnage/internal/engine/gate"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/permit"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// outageWatch is how long a backend must stay away before its caller is removed. An installer that replaces a Service or a
// Deployment leaves a gap of a second or two.
const outageWatch = 5 * time.Second

// fixBackend starts a backend that is scaled to zero. Failing that, it removes the calls whose backend has gone.
func fixBackend(ctx context.Context, f *fixing, finding Finding) ([]Step, plan.Findings, error) {
	faults := faultsOf(finding)
	if stopped := inState(faults, trace.ScaledToZero); len(stopped) > 0 {
		steps, findings := f.startBackends(ctx, finding, stopped)
		return steps, findings, nil
	}
	dead := inState(faults, trace.Missing)
	var findings plan.Findings
	if len(dead) == 0 || permit.Covers(f.opts.Allow, code.NoBackend, finding.Ref) {
		dead = faults
		findings = append(findings, f.unlessAllowed(code.NoBackend, finding.Ref, "its backend has not gone, and may come back",
			remedy.Do("Repair the backend, or wait for it")))
	}
	c, err := f.readCaller(ctx, finding)
	if err != nil {
		return nil, nil, err
	}
	findings = append(findings, undoneBy(c.Ref(), keepersOf(c.read))...)
	remove := f.removeWebhooks
	switch {
	case meta.IsCRD(finding.Ref):
		remove = f.removeConversion
	case meta.IsAPIService(finding.Ref):
		remove = f.removeAPIService
	}
	steps, ofRemoval, err := remove(ctx, finding, c, dead)
	return append([]Step{watchOutage(finding, dead)}, steps...), append(findings, ofRemoval...), err
}

func (f *fixing) startBackends(ctx context.Context, finding Finding, faults []*trace.Fault) ([]Step, plan.Findings) {
	var workloads []bundle.Ref
	for _, fault := range faults {
		workloads = append(workloads, fault.Backend.Program.Workload)
	}
	steps, findings := f.scaleUp(ctx, workloads)
	return append(steps, f.await("wait for a ready endpoint", func(ctx context.Context) (string, error) {
		for _, fault := range faults {
			problem, err := finding.traced().ProblemNow(ctx, fault.Call)
			if err != nil || problem != "" {
				return problem + "; see the Pods of " + fault.Backend.Program.Workload.String(), err
			}
		}
		return "", nil
	})), findings
}

// await returns the step that polls until pending has nothing to say, or the timeout has passed.
func (f *fixing) await(summary string, pending func(context.Context) (string, error)) Step {
	const defaultTimeout = 5 * time.Minute
	return Step{Summary: summary, run: func(ctx context.Context) error {
		timeout, last := cmp.Or(f.opts.Timeout, defaultTimeout), ""
		waitCtx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		err := kube.Backoff{First: 200 * time.Millisecond, Max: 3 * time.Second}.Poll(waitCtx, func() (bool, error) {
			now, err := pending(waitCtx)
			if err == nil {
				last = now
			}
			return err == nil && now == "", err
		})
		if err != nil && waitCtx.Err() != nil && ctx.Err() == nil {
			return fmt.Errorf("timed out after %s: %s", timeout, last)
		}
		return err
	}}
}

// watchOutage returns the step that diagnoses the backends again, and stops the repair if one shows a sign of life.
func watchOutage(finding Finding, faults []*trace.Fault) Step {
	look := func(ctx context.Context) error {
		for _, fault := range faults {
			now, err := finding.traced().BackendNow(ctx, fault.Call)
			if err != nil {
				return err
			}
			if now.Problem == "" || now.Program.State != fault.Backend.Program.State {
				return fmt.Errorf("the backend of %s has changed since the plan: %w", fault.Service, errChanged)
			}
		}
		return nil
	}
	return Step{Summary: fmt.Sprintf("check that the backend stays away for %s", outageWatch), run: func(ctx context.Context) error {
		if err := look(ctx); err != nil {
			return err
		}
		if err := kube.Sleep(ctx, outageWatch); err != nil {
			return err
		}
		return look(ctx)
	}}
}

// removeWebhooks takes some webhooks out of their configuration, and deletes the configuration if it has no others.
func (f *fixing) removeWebhooks(ctx context.Context, finding Finding, c caller, dead []*trace.Fault) ([]Step, plan.Findings, error) {
	var names []string
	for _, fault := range dead {
		names = append(names, fault.Webhook.Name)
	}
	const effect = "the requests that they matched are then let through unchecked and unchanged"
	if len(names) == len(topology.WebhooksOf(c.read)) {
		return f.deleteCaller(ctx, finding, c, "it has the webhooks "+strings.Join(names, ", "), effect)
	}
	g, err := f.passGate(ctx, finding, impact.Target{Object: c.Object, Action: impact.Overwrite})
	if err != nil {
		return nil, nil, err
	}
	edit := func(live *unstructured.Unstructured) error {
		webhooks, _ := live.Object["webhooks"].([]any)
		live.Object["webhooks"] = slices.DeleteFunc(webhooks, func(webhook any) bool { return slices.Contains(names, nameOf(webhook)) })
		return nil
	}
	return g.steps(Step{
		Summary: "remove the webhooks " + strings.Join(names, ", ") + " from " + c.Ref().String(), Details: []string{effect},
		needs: []model.Permission{permissionOn(c.Kind, "", "update")},
		run:   func(ctx context.Context) error { return g.overwrite(ctx, c, edit) },
	}), g.findings, nil
}

func nameOf(webhook any) string {
	content, _ := webhook.(map[string]any)
	name, _ := content["name"].(string)
	return name
}

// removeAPIService deletes an APIService. What its server has stored cannot be read or backed up, and is not deleted either.
func (f *fixing) removeAPIService(ctx context.Context, finding Finding, c caller, dead []*trace.Fault) ([]Step, plan.Findings, error) {
	steps, findings, err := f.deleteCaller(ctx, finding, c)
	group, terminating := dead[0].Serves.Group, finding.traced().TerminatingNamespaces()
	storesNothing := strings.HasSuffix("."+group, ".metrics.k8s.io")
	if len(terminating) > 0 && !storesNothing {
		findings = append(findings, plan.Finding{
			Severity: plan.Warning, Code: code.NoCleanUp, Ref: c.Ref(), Details: tally.Lines(terminating),
			Summary: fmt.Sprintf("%s will go, and leave behind any objects of %s in that API's own storage",
				tally.Of(len(terminating), "terminating namespace"), group),
			Hint: "To have those objects deleted too, bring the backend back instead",
		})
	}
	return steps, findings, err
}

func (f *fixing) deleteCaller(ctx context.Context, finding Finding, c caller, details ...string) ([]Step, plan.Findings, error) {
	g, err := f.passGate(ctx, finding, impact.Target{Object: c.Object, Action: impact.Delete})
	if err != nil {
		return nil, nil, err
	}
	remove := func(ctx context.Context) error {
		return g.change(ctx, c, func(_ *unstructured.Unstructured, clearance gate.Clearance) error {
			return clearance.Delete(ctx, c.Kind.Resource(), metav1.DeletePropagationBackground)
		})
	}
	needs := []model.Permission{permissionOn(c.Kind, "", "delete")}
	return g.steps(Step{Summary: "delete " + c.Ref().String(), Details: details, needs: needs, run: remove}), g.findings, nil
}
