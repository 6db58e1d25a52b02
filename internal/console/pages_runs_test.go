package console

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
)

func TestRunsInABrowser(t *testing.T) {
	t.Parallel()
	inBrowser(t, map[string]func(*browser){
		"a webhook": waitForWebhook, "a stuck Deployment": stuckDeployment,
		"a failed upgrade": failedUpgrade, "a failed first install": failedFirstInstall,
	})
}

const webhookWithoutPods = `---
{apiVersion: v1, kind: Service, metadata: {name: checker}, spec: {selector: {app: checker}, ports: [{port: 443}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $GROUP},
 webhooks: [{name: check.$GROUP, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: $NS, name: checker}},
  rules: [{apiGroups: [$GROUP], apiVersions: [v1], resources: [notes], operations: [CREATE]}]}]}`

func waitForWebhook(b *browser) {
	b.install(bundleOf(b.objects(noteCRD)...))
	b.open("/releases/$NS/shop")
	b.shows("h1", "ready")

	said := make(chan string, 1)
	options := dunnage.Options{OnEvent: func(e plan.Event) {
		if strings.Contains(e.Message, "has no ready endpoint") && len(said) == 0 {
			said <- e.Message
		}
	}}
	ended := make(chan string, 1)
	b.begin(func(ctx context.Context) {
		result, err := b.client.Apply(ctx, b.release, bundleOf(append(b.objects(noteCRD+webhookWithoutPods), b.note("front", "calm"))...), options)
		ended <- fmt.Sprintf("%v: %+v", err, result.Plan)
	})
	var inTerminal string
	select {
	case inTerminal = <-said:
	case outcome := <-ended:
		b.Fatal(outcome)
	}
	b.shows("#run", "A run is in progress", "waiting for", "webhook", "Blocks Note $NS/front")
	b.shows("#run", inTerminal)
	b.shows("h1", "progressing")
	b.screenshot("run")

	status, err := b.client.Status(b.Context(), b.release)
	b.check(err)
	text := strings.Join(strings.Fields(report.Text(report.Status{Status: status}, report.Style{})), " ")
	b.check(b.match("status", text, []string{"is progressing", "A run is in progress", "waiting for", inTerminal}))
	b.open("/releases")
	b.shows(`[id="release-$NS/shop"]`, "progressing")
}

func stuckDeployment(b *browser) {
	b.beginApply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
 template: {metadata: {labels: {app: web}}, spec: {schedulingGates: [{name: example.com/never}], containers: [{name: c, image: example.com/web}]}}}}`)
	b.open("/releases/$NS/shop")
	b.shows("#run", "waiting for Deployment $NS/web", "SchedulingGated")
	b.shows("#objects", "SchedulingGated")
	b.follow(`#run a[href$="/web"]`)
	b.shows("#message", "0 available", "SchedulingGated")

	b.serve(b.as(b.account("viewer", "view", b.Namespace)), Options{})
	b.open("/releases/$NS/shop")
	b.shows("#objects", "progressing", "SchedulingGated")
}

// tryApply applies a ConfigMap that fails at once if its mood is "bad".
func (s *scene) tryApply(mood, size string, options dunnage.Options) {
	s.Helper()
	options.Timeout = 2 * time.Minute
	_, err := s.client.Apply(s.Context(), s.release, bundleOf(s.objects(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, data: {mood: %s, size: %s},
 metadata: {name: settings, annotations: {dunnage.dev/ready: "self.data.mood == 'good'", dunnage.dev/failed: "self.data.mood == 'bad'"}}}`, mood, size))...), options)
	if failed := err != nil; failed != (mood == "bad") {
		s.Fatalf("an apply in a %s mood: %v", mood, err)
	}
}

func failedUpgrade(b *browser) {
	b.tryApply("good", "small", dunnage.Options{})
	b.tryApply("bad", "medium", dunnage.Options{NoRollback: true})
	b.tryApply("bad", "large", dunnage.Options{NoRollback: true})
	b.open("/releases/$NS/shop")
	b.shows("#failed", "Revision 3 failed", "settings")
	b.follow("#failed a")
	b.shows("#differences", "small", "large", "!medium")

	b.tryApply("bad", "huge", dunnage.Options{})
	b.open("/releases")
	b.shows(`[id="release-$NS/shop"]`, "rollback", "Revision 4 did not succeed")
	b.screenshot("releases-rolled-back")
	b.open("/releases/$NS/shop")
	b.shows("#rolled-back", "revision 4, which failed", "settings")
	b.screenshot("rolled-back")
	b.follow("#rolled-back a")
	b.shows("#differences", "small", "huge", "!large")
	b.screenshot("history")
	b.open("/releases/$NS/shop/history")
	b.holds(`document.getElementById("from").value == 4 && document.getElementById("to").value == 5`)
}

func failedFirstInstall(b *browser) {
	b.open("/releases")
	b.tryApply("bad", "small", dunnage.Options{})
	b.shows(`[id="failed-$NS/shop"]`, "The first install of $NS/shop failed", "ConfigMap $NS/settings failed")
	b.screenshot("releases-failed-install")
	b.open("/releases/$NS/shop")
	b.shows("#failure", "Its first install failed", "ConfigMap $NS/settings failed")
	b.screenshot("failed-install")
	b.tryApply("good", "small", dunnage.Options{})
	b.shows("h1", "ready")
	b.open("/releases")
	b.shows("main", "$NS", "!The first install of $NS/shop")

	// The rollback deletes a namespace that the install has created, and so would delete an Event in it.
	b.release.Namespace += "-new"
	b.tryApply("bad", "small", dunnage.Options{})
	b.kube.AwaitGone(sandboxtest.Ref("v1", "Namespace", "", b.release.Namespace))
	b.shows(`[id="failed-$NS-new/shop"]`, "settings failed")
}
