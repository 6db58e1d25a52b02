package controller_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/internal/controller"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

const wentBackOnce = "install:succeeded upgrade:failed rollback:succeeded"

func TestAStopInMidPassLeavesTheStatusAsItIs(t *testing.T) {
	t.Parallel()
	s := idleScene(t)
	stop := s.start(controller.Options{})
	r := s.install("app", "interval: 1s", s.deployment("app", anyImage))
	s.source("app", s.deployment("app", crashes))
	s.await(r, v1.ReasonWentBack)
	s.staysQuiet("app")
	stop()

	own := s.own
	for cut := range int32(10) {
		var requests atomic.Int32
		reached := make(chan struct{})
		s.own = sandboxtest.Intercept(own, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
			if r.Header.Get("Impersonate-User") != "" && !r.URL.Query().Has("watch") && requests.Add(1) == cut+1 {
				close(reached)
				<-r.Context().Done()
			}
			return next.RoundTrip(r)
		})
		stop = s.start(controller.Options{})
		<-reached
		stop()
		s.wroteNothing()
	}
}

func TestAFailedUpgradeGoesBackOnceAndBacksOffAcrossARestart(t *testing.T) {
	t.Parallel()
	s := idleScene(t)
	stop := s.start(controller.Options{})
	settings := s.settings("settings", "1")
	r := s.install("app", "interval: 1s", s.deployment("app", anyImage), settings)
	s.source("app", s.deployment("app", crashes), s.settings("settings", "2"))
	if status := s.await(r, v1.ReasonWentBack).Status; status.Failure.Count != 1 || time.Until(status.Failure.RetryAt.Time) < 5*time.Minute {
		t.Errorf("failure: %+v", status.Failure)
	}
	s.kstatusIs(r, kstatus.FailedStatus)
	s.awaitEvent("Warning", v1.ReasonWentBack)
	s.staysQuiet("app")
	stop()
	s.start(controller.Options{})
	s.awaitPasses("app", 3)
	s.wroteNothing()
	s.hasHistory("app", wentBackOnce)
	if findings := s.await(r, v1.ReasonWentBack).Status.Findings; !strings.Contains(fmt.Sprint(findings), "keeps crashing") {
		t.Errorf("findings: %+v", findings)
	}

	s.remove(settings)
	s.kube.Await(settings, value, "1")
	s.patch(r, `metadata: {annotations: {dunnage.dev/reconcile: now}}`)
	s.eventually(func() bool { return strings.Count(s.history("app"), "upgrade:failed") == 2 }, "it was not tried again")
	s.source("app", s.deployment("app", "example.com/app:2"))
	if status := s.await(r, v1.ReasonSucceeded).Status; status.Failure != nil {
		t.Errorf("failure: %+v", status.Failure)
	}
}

func TestThePauseAfterAFailureDoubles(t *testing.T) {
	s := newScene(t)
	r := s.create("app", "retryInterval: 1s", s.deployment("app", crashes))
	s.eventually(func() bool {
		live := s.await(r, v1.ReasonWentBack)
		failure := live.Status.Failure
		// The time of the last change of Ready is that of the failure, or later.
		if pause := failure.RetryAt.Sub(live.Status.Conditions[0].LastTransitionTime.Time); pause > time.Second<<(failure.Count-1)+2*time.Second {
			t.Fatalf("failure %d has a pause of %s", failure.Count, pause)
		}
		return failure.Count >= 3 && time.Until(failure.RetryAt.Time) > 3*time.Second
	}, "the pause does not grow")
}

func TestARefusalWaitsForItsCause(t *testing.T) {
	s := newScene(t)
	settings, theirs := s.settings("settings", "1"), s.thing("v1", "theirs", "colour: red")
	r := s.install("app", "", s.things("v1", coloured), settings)
	s.kube.Apply(theirs)
	s.source("app", s.things("v1", sized), s.settings("settings", "2"))
	finding := s.await(r, v1.ReasonRefused, "field-in-use").Status.Findings[0]
	if !strings.Contains(finding.Hint, "spec.allow: [{code: field-in-use, object: things."+s.Group+"}]") || !strings.Contains(fmt.Sprint(finding.Details), "theirs") {
		t.Errorf("finding: %+v", finding)
	}
	s.drain()
	time.Sleep(4 * time.Second) // A pass that came later would only go unseen.
	if n := s.passes("app"); n > 1 {
		t.Errorf("%d passes with no change", n)
	}
	s.patch(settings, `data: {key: edited}`)
	s.kube.Await(settings, value, "1")
	s.await(r, v1.ReasonRefused, "field-in-use")

	s.patch(theirs, "spec: {colour: null}")
	s.await(r, v1.ReasonSucceeded)
	s.kube.Await(settings, value, "2")
}

func TestALossIsAcceptedAndAnObjectAdoptedByAField(t *testing.T) {
	s := newScene(t)
	s.kube.Apply(s.settings("settings", "theirs"))
	r := s.create("app", "", s.things("v1", coloured), s.settings("settings", "1"))
	if hint := s.await(r, v1.ReasonRefused, "not-ours").Status.Findings[0].Hint; !strings.Contains(hint, "spec.adopt") {
		t.Errorf("hint: %s", hint)
	}
	s.patch(r, "spec: {adopt: true}")
	s.await(r, v1.ReasonSucceeded)
	s.kube.Apply(s.thing("v1", "theirs", "colour: red"))
	s.source("app", s.things("v1", sized))
	s.await(r, v1.ReasonRefused, "field-in-use")
	s.patch(r, fmt.Sprintf("spec: {allow: [{code: field-in-use, object: things.%s}]}", s.Group))
	if findings := s.await(r, v1.ReasonSucceeded).Status.Findings; len(findings) == 0 || findings[0].Severity != "accepted" {
		t.Errorf("findings: %+v", findings)
	}
}

func TestNoRollbackLeavesAFailedRunWhereItStopped(t *testing.T) {
	s := newScene(t)
	r := s.install("app", "noRollback: true, interval: 1s", s.deployment("app", anyImage))
	s.source("app", s.deployment("app", crashes))
	s.await(r, v1.ReasonFailed)
	s.awaitEvent("Warning", v1.ReasonFailed)
	s.staysQuiet("app")
	s.hasHistory("app", "install:succeeded upgrade:failed")
}

func TestSlowReleasesHoldUpNothing(t *testing.T) {
	t.Parallel()
	s := idleScene(t)
	s.start(controller.Options{Concurrency: 1})
	var slow []object
	for i := range 4 {
		name := fmt.Sprint("slow-", i)
		slow = append(slow, s.create(name, "timeout: 1h", s.deployment(name, neverStarts)))
	}
	for _, r := range slow {
		s.await(r, v1.ReasonProgressing, "Deployment "+s.Namespace+"/"+r.GetName())
	}
	s.kstatusIs(slow[0], kstatus.InProgressStatus)
	var asked atomic.Int32
	hangs := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { asked.Add(1); <-r.Context().Done() }))
	t.Cleanup(func() { hangs.CloseClientConnections(); _ = hangs.Listener.Close() })
	for i := range 4 {
		s.kube.Apply(s.release(fmt.Sprint("hangs-", i), fmt.Sprintf("sources: [{location: %q}]", hangs.URL+"/all.yaml")))
	}
	s.eventually(func() bool { return asked.Load() >= 4 }, "a source that hangs holds up the others")
	s.install("quick", "", s.settings("quick", "1"))

	// Nor does a change wait for their runs.
	s.source("slow-0", s.deployment("slow-0", anyImage))
	s.patch(slow[1], "spec: {noWait: true}")
	s.remove(slow[2])
	s.patch(slow[3], "spec: {suspend: true}")
	s.await(slow[0], v1.ReasonSucceeded)
	s.await(slow[1], v1.ReasonSucceeded)
	s.kube.AwaitGone(slow[2])
	s.await(slow[3], v1.ReasonSuspended)
	if s.exists(s.deployment("slow-2", "")) {
		t.Error("the Deployment is left")
	}
}

func TestAnInterruptedUpgradeIsUndoneIfTheNextIsRefused(t *testing.T) {
	s := newScene(t)
	r := s.install("app", "timeout: 1h", s.deployment("app", anyImage))
	s.source("app", s.deployment("app", neverStarts))
	s.kube.Await(s.deployment("app", ""), image, neverStarts)
	s.source("app", s.settings("twice", "1"), s.settings("twice", "2"))
	s.await(r, v1.ReasonRefused)
	s.kube.Await(s.deployment("app", ""), image, anyImage)
}

func TestACountOfFailuresThatSomeoneHasEditedIsSurvived(t *testing.T) {
	t.Parallel()
	s := idleScene(t)
	stop := s.start(controller.Options{})
	r := s.create("app", "", s.deployment("app", crashes))
	s.await(r, v1.ReasonWentBack)
	stop()
	s.check(s.objects.Status().Patch(t.Context(), r.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(`{"status":{"failure":{"count":-5,"retryAt":"2000-01-01T00:00:00Z"}}}`))))
	s.start(controller.Options{})
	s.kube.Await(r, "{.status.failure.count}", "1")
}
