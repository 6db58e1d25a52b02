package report

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/google/go-cmp/cmp"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/internal/sandbox/wire"
	"dunnage.dev/dunnage/plan"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func golden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", name, diff)
	}
}

func widget(namespace, name string) bundle.Ref {
	return bundle.Ref{Group: "example.com", Kind: "Widget", Namespace: namespace, Name: name}
}

func crd() bundle.Ref {
	return bundle.Ref{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition", Name: "widgets.example.com"}
}

func operator() bundle.Ref {
	return bundle.Ref{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "operator"}
}

func shop() plan.Release { return plan.Release{Namespace: "shop", Name: "shop"} }
func prod() Cluster      { return Cluster{Context: "prod-eu", Server: "https://k8s.example.com"} }

func upgrade() *plan.Plan {
	core := func(kind, name string) bundle.Ref { return bundle.Ref{Kind: kind, Namespace: "shop", Name: name} }
	unchecked := func(name string) plan.Finding {
		return plan.Finding{Severity: plan.Unchecked, Code: "not-validated", Ref: widget("shop", name), Summary: "its webhook is not running yet"}
	}
	return &plan.Plan{
		Release: shop(), Operation: plan.OpUpgrade, From: 3, To: 4,
		Summary: &plan.Effects{
			Deletions: []plan.Deletion{{Action: plan.Delete, Ref: core("ConfigMap", "old"), Takes: []plan.KindCount{{Kind: "Secret", Count: 2}}}},
			Rewrites:  []plan.Rewrite{{Action: plan.Migrate, Ref: crd(), Count: 212, Version: "v1"}},
			Workloads: []plan.Rollout{{Ref: operator(), Effect: plan.PodsRestart,
				Images: []plan.Image{{Container: "manager", Before: "operator:1.4", After: "operator:2.0"}}}},
			Permissions: []plan.Grant{{Subjects: []bundle.Ref{core("ServiceAccount", "operator")}, Namespace: "shop",
				Roles: []bundle.Ref{core("Role", "operator")},
				Rules: []plan.Rule{{Verbs: []string{"get"}, Resources: []string{"secrets"}, Risk: plan.RiskSensitive}}}},
			CRDs: []plan.SchemaChange{{CRD: crd().Name, Version: "v1alpha1", Removed: true, Text: "- v1alpha1"}},
		},
		Steps: []plan.Step{
			{ID: "service", Action: plan.None, Ref: core("Service", "operator")},
			{ID: "account", Action: plan.Create, Ref: core("ServiceAccount", "operator")},
			{ID: "widen", Action: plan.Widen, Ref: crd(), Notes: []string{"+ v1"}},
			{ID: "crds", Action: plan.Gate, Title: "the CRDs", After: []plan.Edge{{Step: "widen", Reason: "a CRD"}}},
			{ID: "operator", Action: plan.Update, Ref: operator(),
				After: []plan.Edge{{Step: "account", Reason: "its ServiceAccount"}, {Step: "crds", Reason: "the CRDs", Soft: true}},
				Changes: []plan.Change{
					{Field: "spec.template.spec.containers[manager].image", Before: "operator:1.4", After: "operator:2.0"},
					{Field: "spec.paused", Before: "true"},
					{Field: "spec.minReadySeconds", After: "5"},
				}},
			{ID: "ready", Action: plan.Wait, Ref: operator(), After: []plan.Edge{{Step: "operator", Reason: "it is applied"}}},
			{ID: "hook", Action: plan.Wait, Title: "webhook widgets.example.com", After: []plan.Edge{{Step: "ready", Reason: "its backend"}}},
			{ID: "front", Action: plan.Create, Ref: widget("shop", "front"), After: []plan.Edge{
				{Step: "widen", Reason: "its CRD"}, {Step: "hook", Reason: "webhook widgets.example.com", Soft: true}, {Step: "service", Reason: "a Service that is there"}}},
			{ID: "backup", Action: plan.Backup, Title: "the objects of widgets.example.com", Count: 212},
			{ID: "move", Action: plan.MoveStorage, Ref: crd(), Notes: []string{"v1 is now stored"},
				After: []plan.Edge{{Step: "widen", Reason: "it is widened"}, {Step: "ready", Reason: "Deployment shop/operator is ready"}}},
			{ID: "migrate", Action: plan.Migrate, Ref: crd(), Count: 212},
			{ID: "narrow", Action: plan.Narrow, Ref: crd(), Notes: []string{"- v1alpha1"}},
			{ID: "adopt", Action: plan.Adopt, Ref: core("Secret", "token"), Changes: []plan.Change{{Field: "data.token"}}},
			{ID: "old", Action: plan.Delete, Ref: core("ConfigMap", "old"), After: []plan.Edge{{Step: "backup", Reason: "the backup"}}},
		},
		Findings: plan.Findings{
			{Severity: plan.Error, Code: "field-in-use", Ref: crd(), Origin: bundle.Origin{File: "crds/widget.yaml", Line: 41},
				Summary:  "the new schema drops spec.colour, which 2 of 212 objects set",
				Affected: []bundle.Ref{widget("team-a", "blue"), widget("team-b", "red")},
				Hint:     "Remove the field from them, or accept the loss, after a backup: --allow field-in-use=widgets.example.com"},
			unchecked("a"), unchecked("b"), unchecked("c"), unchecked("d"), unchecked("e"),
			{Severity: plan.Warning, Code: "duplicate-key", Origin: bundle.Origin{File: "values.yaml"}, Summary: "a key is given twice", Details: []string{"first\nsecond"}},
		},
	}
}

// documents has at least one of every kind of document.
func documents() map[string]Document {
	noon := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	first := plan.Revision{Number: 1, Operation: plan.OpInstall, State: plan.Succeeded, Time: noon, Objects: 9,
		Sources: []bundle.Source{{Location: "oci://example.com/shop:1", Resolved: "sha256:0123"}, {Location: "extra.yaml"}}}
	second := plan.Revision{Number: 2, Operation: plan.OpUpgrade, State: plan.Failed, Time: noon.Add(time.Hour), Objects: 11, Message: "not ready\nmore"}
	all := map[string]Document{
		"plan":      Plan{Cluster: prod(), Plan: upgrade()},
		"unchanged": Plan{Cluster: prod(), Plan: &plan.Plan{Release: shop(), Operation: plan.OpUpgrade, From: 4, To: 4}},
		"run": Run{Cluster: prod(), Release: shop(), Notes: "Open the shop:\n\tcurl shop.test\n",
			Result: plan.Result{Outcome: plan.Done, Revision: 4, Plan: upgrade(), Backups: []string{"shop/shop-1"}}},
		"run-failed": Run{Release: shop(), Error: "failed", BackupFiles: true,
			Result: plan.Result{Outcome: plan.WentBack, Backups: []string{"my backups/it's.gz"}}},
		"failure": Failure{Error: "the operator is not ready\nThe run went back.", Findings: plan.Findings{{
			Severity: plan.Error, Code: "not-ready", Ref: operator(), Summary: "its Pod crashes", Details: []string{"Pod operator-1: CrashLoopBackOff", "log: panic"}}}},
		"list":    Releases{[]plan.Summary{{Release: shop(), Revision: first}, {Release: plan.Release{Namespace: "x", Name: "long-name"}, Revision: second}}},
		"history": History{shop(), []plan.Revision{first, second}},
		"status": Status{prod(), &plan.Status{Summary: plan.Summary{Release: shop(), Revision: first}, Health: plan.Failing, Objects: []plan.ObjectStatus{
			{Ref: crd(), Health: plan.Ready}, {Ref: operator(), Health: plan.Failing, Message: "0 of 1 available"}, {Ref: widget("shop", "front"), Health: plan.Ready, Edited: true}}}},
		"long-plan": Plan{Cluster: prod(), Plan: longPlan()},
		"rehearsal": Rehearsal{Report: &verdict.Report{Release: shop(), Verdict: verdict.Unchecked, Seconds: 14.26,
			Steps: []verdict.Step{
				{Name: "install", Verdict: verdict.Passed, Seconds: 10.04, Summary: "10 created"},
				{Name: "upgrade", Verdict: verdict.Unchecked, Seconds: 1.5, Summary: "2 changed\nmore", Findings: plan.Findings{
					{Severity: plan.Unchecked, Code: "stand-in-conversion", Ref: crd(), Summary: "objects went through a stand-in"}}},
				{Name: "roll back", Verdict: verdict.Skipped},
			},
			StandIns: &wire.Report{
				Images: []string{"example.com/operator:1", "example.com/operator:2"}, APIServices: []string{"v1.metrics.example.com"},
				Webhooks:    []wire.Webhook{{Name: "check.example.com"}},
				Conversions: []wire.Conversion{{CRD: crd().Name, Objects: 2}},
				Warnings:    []wire.Warning{{Object: operator().String(), Message: "mounts Secret shop/tls, which nothing created"}},
			}}},
		"sandbox": Sandbox{Server: "https://127.0.0.1:6443", Kubeconfig: "/my files/config"},
	}
	return all
}

func TestText(t *testing.T) {
	for name, d := range documents() {
		t.Run(name, func(t *testing.T) {
			text := Text(d, Style{})
			golden(t, name+".txt", text)
			if diff := cmp.Diff(text, ansi.Strip(Text(d, Style{Colour: true}))); diff != "" {
				t.Errorf("colour changes the text:\n%s", diff)
			}
		})
	}
}

func TestPlanOnANarrowTerminal(t *testing.T) {
	text := Text(Plan{Cluster: prod(), Plan: upgrade()}, Style{Colour: true, Width: 60})
	golden(t, "plan-terminal.txt", strings.ReplaceAll(text, "\x1b", "␛"))
	for line := range strings.Lines(text) {
		if width := ansi.StringWidth(line); width > 60 {
			t.Errorf("%d columns: %q", width, line)
		}
	}
}

func TestPlanAsJSON(t *testing.T) {
	var b bytes.Buffer
	if err := JSON(&b, Plan{Cluster: prod(), Plan: upgrade()}); err != nil {
		t.Fatal(err)
	}
	golden(t, "plan.json", b.String())
}

func TestGraphs(t *testing.T) {
	golden(t, "plan.dot", Dot(upgrade()))
	golden(t, "plan.mermaid", Mermaid(upgrade()))
}
