package doctor

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/command/doctor/trace"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// fixCertificate has a caller trust the CA that has signed its backend's serving certificate.
func fixCertificate(ctx context.Context, f *fixing, finding Finding) ([]Step, plan.Findings, error) {
	faults := slices.DeleteFunc(faultsOf(finding), func(fault *trace.Fault) bool { return !hasTrustedCA(fault) })
	if len(faults) == 0 {
		refusal := finding.Finding
		refusal.Severity, refusal.Summary = plan.Error, "no Secret of its backend has a CA with a valid serving certificate"
		return nil, plan.Findings{refusal}, nil
	}
	c, err := f.readCaller(ctx, finding)
	if err != nil {
		return nil, nil, err
	}
	g, err := f.passGate(ctx, finding, impact.Target{Object: c.Object, Action: impact.Overwrite})
	if err != nil {
		return nil, nil, err
	}
	edit := func(ctx context.Context, live *unstructured.Unstructured) error {
		for _, fault := range faults {
			if now := finding.traced().TLSNow(ctx, fault); !bytes.Equal(now.Trusted, fault.TLS.Trusted) {
				return fmt.Errorf("%s has changed since the plan: %w", fault.TLS.Secret, errChanged)
			}
			if err := setCABundle(live, fault); err != nil {
				return err
			}
		}
		return nil
	}
	return g.steps(Step{
		Summary: "put the CA of " + faults[0].TLS.Secret.String() + " into the caBundle of " + c.Ref().String(),
		needs:   []model.Permission{permissionOn(c.Kind, "", "update")},
		run: func(ctx context.Context) error {
			return g.overwrite(ctx, c, func(live *unstructured.Unstructured) error { return edit(ctx, live) })
		},
	}), g.findings, nil
}

func setCABundle(caller *unstructured.Unstructured, fault *trace.Fault) error {
	encoded := base64.StdEncoding.EncodeToString(fault.TLS.Trusted)
	switch {
	case meta.IsCRD(fault.Caller):
		return unstructured.SetNestedField(caller.Object, encoded, "spec", "conversion", "webhook", "clientConfig", "caBundle")
	case meta.IsAPIService(fault.Caller):
		return unstructured.SetNestedField(caller.Object, encoded, "spec", "caBundle")
	}
	webhooks, _ := caller.Object["webhooks"].([]any)
	for _, webhook := range webhooks {
		if content, ok := webhook.(map[string]any); ok && nameOf(webhook) == fault.Webhook.Name {
			return unstructured.SetNestedField(content, encoded, "clientConfig", "caBundle")
		}
	}
	return nil
}
