package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/doctor/trace"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

func codeOf(fault *trace.Fault) plan.Code {
	if fault.Backend.Problem != "" {
		return code.NoBackend
	}
	return code.BadCertificate
}

// faultsOf returns the faults that one finding is about. Only a webhook configuration can have several.
func faultsOf(f Finding) []*trace.Fault {
	return slices.DeleteFunc(slices.Clone(f.traced().Faults), func(fault *trace.Fault) bool {
		return fault.Caller != f.Ref || codeOf(fault) != f.Code
	})
}

func inState(faults []*trace.Fault, states ...trace.State) []*trace.Fault {
	return slices.DeleteFunc(slices.Clone(faults), func(fault *trace.Fault) bool {
		return !slices.Contains(states, fault.Backend.Program.State)
	})
}

// faultFindings returns one finding for each caller and code.
func faultFindings(all []*trace.Fault) (findings []Finding) {
	type key struct {
		caller bundle.Ref
		code   plan.Code
	}
	for _, faults := range impact.GroupBy(all, func(fault *trace.Fault) (key, bool) { return key{fault.Caller, codeOf(fault)}, true }) {
		worst, blocked := faults[0], sets.New[bundle.Ref]()
		for _, fault := range faults {
			maps.Copy(blocked, fault.Blocked)
			if severityOf(worst) != plan.Error && severityOf(fault) == plan.Error {
				worst = fault
			}
		}
		f := Finding{Finding: plan.Finding{Severity: severityOf(worst), Code: codeOf(worst), Ref: worst.Caller, Summary: causeOf(worst)}}
		var others []string
		for _, fault := range faults {
			if fault != worst {
				others = append(others, causeOf(fault))
			}
		}
		f.Details = append(tally.Lines(others), effectOf(worst))
		f.Finding = withBlocked(f.Finding, blocked)
		if f.Code == code.NoBackend {
			findings = append(findings, withBackendRepairs(f, faults))
		} else {
			findings = append(findings, withCertificateRepairs(f, faults))
		}
	}
	return findings
}

func severityOf(fault *trace.Fault) plan.Severity {
	if fault.Optional || fault.Backend.Program.State == trace.Starting {
		return plan.Warning
	}
	return plan.Error
}

func causeOf(fault *trace.Fault) string {
	subject := "the API"
	switch {
	case fault.Webhook != nil:
		subject = "the webhook " + fault.Webhook.Name
	case meta.IsCRD(fault.Caller):
		subject = "its conversion webhook"
	}
	if codeOf(fault) == code.BadCertificate {
		return subject + " is not trusted: " + fault.TLS.Problem
	}
	cause := subject + " has no backend: " + fault.Backend.Problem
	if program := fault.Backend.Program; program.Workload != (bundle.Ref{}) {
		cause += ", and " + describe(program)
	}
	return cause
}

func effectOf(fault *trace.Fault) string {
	switch {
	case meta.IsAPIService(fault.Caller):
		return "discovery fails, and no namespace can finish its deletion"
	case fault.Webhook == nil && fault.Optional:
		return "the CRD has one version, so nothing calls the webhook yet"
	case fault.Webhook == nil:
		return "each request that needs a conversion fails"
	case fault.Optional:
		return "it fails no request, but checks and changes none either"
	}
	return "its failurePolicy is Fail, so each request that it matches is refused"
}

func withBackendRepairs(f Finding, faults []*trace.Fault) Finding {
	removal := "remove the webhooks that have no backend, after a backup"
	switch {
	case meta.IsAPIService(f.Ref):
		removal = "delete the APIService, after a backup"
	case meta.IsCRD(f.Ref):
		removal = "make the CRD work without the webhook, after a backup"
	}
	switch {
	case len(inState(faults, trace.ScaledToZero)) > 0:
		f.Repairs = []Repair{fixCommand("Start the backend again", f.Code, f.Ref)}
	case len(inState(faults, trace.Missing)) > 0:
		f.Repairs = []Repair{fixCommand("Install the backend again. Or, if it has gone for good, "+removal, f.Code, f.Ref)}
	case len(inState(faults, trace.Starting)) > 0:
		f.Hint = "Wait until its Pod is ready"
	default:
		f.Hint = "See the Service, and the events and the log of its Pods"
		f.Repairs = []Repair{fixCommand("If the backend cannot be repaired, "+removal, f.Code, f.Ref).allowing(f.Code, f.Ref)}
	}
	return f
}

func withCertificateRepairs(f Finding, faults []*trace.Fault) Finding {
	first := faults[0]
	if i := slices.IndexFunc(faults, hasTrustedCA); i >= 0 {
		f.Repairs = []Repair{fixCommand("Put the CA of "+faults[i].TLS.Secret.String()+" into the caBundle", f.Code, f.Ref)}
		if first.Certificate != (bundle.Ref{}) {
			f.Hint = "cert-manager's cainjector should have done that: see whether it runs"
		}
		return f
	}
	f.Hint = "Give the backend a valid certificate and put its CA into the caBundle, as upgrading or restarting its release often does"
	if first.Certificate != (bundle.Ref{}) {
		f.Hint = "See whether cert-manager and its cainjector run, and why " + first.Certificate.String() + " has not been issued or renewed"
	}
	if i := slices.IndexFunc(faults, func(fault *trace.Fault) bool { return fault.TLS.HasExpired }); i >= 0 {
		f.Repairs = renewals(faults[i])
	}
	return f
}

// renewals returns the command that has an expired certificate issued again. It deletes no Secret, since no backup would have the key.
func renewals(fault *trace.Fault) []Repair {
	certificate, workload := fault.TLS.Certificate, fault.SelfSigner
	switch {
	case certificate != (bundle.Ref{}):
		// This condition is how cert-manager's own command line asks for a renewal.
		const issuing = `{"status":{"conditions":[{"type":"Issuing","status":"True","reason":"ManuallyTriggered","lastTransitionTime":%q}]}}`
		return []Repair{{Action: "Have cert-manager renew it now", Command: []string{
			"kubectl", "patch", "certificates.cert-manager.io", certificate.Name, "--namespace=" + certificate.Namespace,
			"--subresource=status", "--type=merge", "--patch=" + fmt.Sprintf(issuing, time.Now().UTC().Format(time.RFC3339)),
		}}}
	case workload != (bundle.Ref{}):
		return []Repair{{Action: "If the backend makes its own certificate, restart it", Command: []string{
			"kubectl", "rollout", "restart", strings.ToLower(workload.Kind) + "/" + workload.Name, "--namespace=" + workload.Namespace,
		}}}
	}
	return nil
}

func hasTrustedCA(fault *trace.Fault) bool { return len(fault.TLS.Trusted) > 0 }
