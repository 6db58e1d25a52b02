package migrate_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/crd/migrate"
	"dunnage.dev/dunnage/internal/crd/migrate/kindtest"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

// many is more objects than get a dry run as samples. The last of them is no sample.
const (
	many = 40
	last = "t0039"
)

// counting returns clients that count their dry runs. If status is set, it answers the requests whose path has this text.
func (s scene) counting(path string, status int) (*kube.Cluster, *atomic.Int64) {
	dryRuns := new(atomic.Int64)
	return s.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.URL.Query().Has("dryRun") {
			dryRuns.Add(1)
		}
		if status != 0 && strings.Contains(r.URL.Path, path) {
			return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader("")), Request: r}, nil
		}
		return next.RoundTrip(r)
	}), dryRuns
}

// admitBy binds a policy for the updates of Things, and waits until it refuses or changes the last of them.
func (s scene) admitBy(kind, spec, binding string) {
	const head = "{apiVersion: admissionregistration.k8s.io/v1, kind: %s, metadata: {name: %s}, spec: {%s}}"
	rules := fmt.Sprintf("matchConstraints: {resourceRules: [{apiGroups: [%s], apiVersions: ['*'], operations: [UPDATE], resources: [things]}]}", s.Group)
	s.Apply(fixture.Objects(fmt.Sprintf(head, kind, s.Group, rules+", "+spec))...)
	s.Apply(fixture.Objects(fmt.Sprintf(head, kind+"Binding", s.Group, "policyName: "+s.Group+", "+binding))...)
	sandboxtest.Eventually(s.t, func() error {
		thing, err := s.Cluster.Dynamic.Resource(s.Things("v2")).Namespace(s.Namespace).
			Patch(s.t.Context(), last, types.MergePatchType, []byte("{}"), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		changed := err == nil && len(thing.GetLabels()) > 0
		if changed || kube.Inadmissible(err) {
			return nil
		}
		return fmt.Errorf("the policy is not in force: %w", err)
	})
}

func (s scene) wantFinding(findings plan.Findings, want plan.Code, count int) {
	s.t.Helper()
	if len(findings) != 1 || findings[0].Code != want || !strings.Contains(findings[0].Summary, fmt.Sprintf(" %d of %d ", count, many)) {
		s.t.Fatalf("found %+v, want %s for %d objects", findings, want, count)
	}
}

func (s scene) check(c *kube.Cluster) plan.Findings {
	s.t.Helper()
	_, findings, err := migrate.Check(s.t.Context(), c, s.CRD(s.CRDName))
	s.Check(err)
	return findings
}

func TestOnlySamplesGetADryRunWhereNoAdmissionApplies(t *testing.T) {
	s := outdated(t, many, sizeColour)
	for _, unreadable := range []string{"mutatingwebhookconfigurations", "validatingadmissionpolicies", "selfsubjectaccessreviews"} {
		c, dryRuns := s.counting(unreadable, http.StatusForbidden)
		if findings := s.check(c); len(findings) > 0 || dryRuns.Load() != many {
			t.Errorf("without %s: %d dry runs, found %+v", unreadable, dryRuns.Load(), findings)
		}
	}
	c, dryRuns := s.counting("", 0)
	_, err := migrate.Run(t.Context(), c, s.CRDName, migrate.Options{OnFinding: func(f plan.Finding) { t.Errorf("found %v", f) }})
	if s.Check(err); dryRuns.Load() == 0 || dryRuns.Load() > many/2 {
		t.Errorf("%d objects had %d dry runs", many, dryRuns.Load())
	}
	s.wantMigrated(many)
}

func TestWhatTheSchemaRefusesOrChangesIsFoundOutsideTheSamples(t *testing.T) {
	const extra = ", extra: {type: object, properties: {level: {type: integer%s}, mode: {type: string%s}}}"
	for name, test := range map[string]struct {
		level, mode string
		want        plan.Code
	}{
		"a transition rule": {level: ", x-kubernetes-validations: [{rule: self > oldSelf}]", want: code.RewriteDenied},
		"a new default":     {mode: ", default: fast", want: code.RewriteChanges},
	} {
		t.Run(name, func(t *testing.T) {
			s := scene{kindtest.New(t), t}
			v1 := kindtest.Version{Name: "v1", Spec: size + fmt.Sprintf(extra, "", "")}
			s.Define(v1)
			s.Populate("v1", many, "size: 1")
			s.Apply(s.Thing("v1", last, "extra: {level: 1}"))
			s.Define(v1, kindtest.Version{Name: "v2", Spec: size + fmt.Sprintf(extra, test.level, test.mode), Storage: true})
			s.wantFinding(s.check(s.readOnly()), test.want, 1)
		})
	}
}

func TestAPolicyThatDeniesOneObjectIsFoundFirst(t *testing.T) {
	sandboxtest.Since(t, "1.30")
	s := outdated(t, many, sizeColour)
	s.admitBy("ValidatingAdmissionPolicy", `validations: [{expression: "object.metadata.name != '`+last+`'"}]`, "validationActions: [Deny]")
	s.wantFinding(s.check(s.readOnly()), code.RewriteDenied, 1)
}

func TestAdmissionThatTheAPIDoesNotShowIsFoundByASample(t *testing.T) {
	sandboxtest.Since(t, "1.30")
	s := outdated(t, many, sizeColour)
	s.admitBy("ValidatingAdmissionPolicy", `validations: [{expression: "false"}]`, "validationActions: [Deny]")
	blind, _ := s.counting("admissionpolicies", http.StatusNotFound)
	s.wantFinding(s.check(blind), code.RewriteDenied, many)
}

func TestAChangeThatNoSampleHasShownIsReportedFromTheWrite(t *testing.T) {
	sandboxtest.Since(t, "1.36")
	s := outdated(t, many, sizeColour)
	s.admitBy("MutatingAdmissionPolicy", `reinvocationPolicy: Never, matchConditions: [{name: last, expression: "object.metadata.name == '`+last+`'"}],
  mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/metadata/labels', value: {'seen': 'yes'}}]"}}]`, "")
	blind, _ := s.counting("admissionpolicies", http.StatusNotFound)
	var findings plan.Findings
	_, err := migrate.Run(t.Context(), blind, s.CRDName, migrate.Options{OnFinding: func(f plan.Finding) { findings = append(findings, f) }})
	s.Check(err)
	s.wantFinding(findings, code.RewriteChanges, 1)
}
