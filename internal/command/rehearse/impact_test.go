package rehearse

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

// snapshotOf has an object for each line of "KIND NAME UID OWNER-UID FIELDS". An owner of "-" is none.
func snapshotOf(lines string) *snapshot {
	versions := map[string]string{"Deployment": "apps/v1", "ReplicaSet": "apps/v1", "StatefulSet": "apps/v1", "Database": "example.com/v1"}
	objects := map[bundle.Ref]listed{}
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		words := append(strings.Fields(line), "")
		version, owners := versions[words[0]], ""
		if version == "" {
			version = "v1"
		}
		if words[3] != "-" {
			owners = "{uid: " + words[3] + ", controller: true}"
		}
		object := fixture.Objects(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, uid: %s, ownerReferences: [%s]}, %s}",
			version, words[0], words[1], words[2], owners, strings.Join(words[4:], " ")))[0]
		objects[bundle.Object{Unstructured: object}.Ref()] = listed{Object: object, content: object}
	}
	return newSnapshot(objects)
}

func TestWhatCountsAsImpact(t *testing.T) {
	const (
		one, two = "spec: {template: {metadata: {labels: {v: one}}}}", "spec: {template: {metadata: {labels: {v: two}}}}"
		ready    = `status: {conditions: [{type: Ready, status: "True"}]}`
		broken   = `status: {conditions: [{type: Ready, status: "False", message: no quorum}]}`
		web      = "Deployment web d - " + one + "\nReplicaSet web-1 r1 d\nPod web-1-a p1 r1\n"
	)
	for name, c := range map[string]struct {
		before, after string
		want          []string
	}{
		"nothing changes": {web, web, nil},
		"a new template": {web, "Deployment web d - " + two + "\nReplicaSet web-2 r2 d\nPod web-2-a p2 r2",
			[]string{"web template spec.template.metadata.labels.v"}},
		"a new template with no Pods": {"Deployment web d - " + one, "Deployment web d - " + two, nil},
		"a new template on delete": {"StatefulSet db s - " + one + "\nPod db-0 p s",
			"StatefulSet db s - spec: {updateStrategy: {type: OnDelete}, template: {metadata: {labels: {v: two}}}}\nPod db-0 p s",
			[]string{"db template-held spec.template.metadata.labels.v"}},
		"a Pod is replaced by the operator": {"StatefulSet db s -\nPod db-0 p s", "StatefulSet db s -\nPod db-0 q s", []string{"db pods-deleted"}},
		"more replicas":                     {"StatefulSet db s - spec: {replicas: 1}\nPod db-0 p s", "StatefulSet db s - spec: {replicas: 2}\nPod db-0 p s\nPod db-1 q s", nil},
		"a Pod of its own is made again": {
			"Database db c -\nPod db-0 p c spec: {containers: [{name: db, image: old}], volumes: [{name: kube-api-access-a}]}",
			"Database db c -\nPod db-0 q c spec: {containers: [{name: db, image: new}], volumes: [{name: kube-api-access-b}]}",
			[]string{"db-0 recreated spec.containers[db].image"}},
		"a workload is deleted":                {web, "Secret other o -", []string{"deleted web"}},
		"a Secret is made again":               {"Secret login a -", "Secret login b -", []string{"deleted login"}},
		"the PVC of a StatefulSet is deleted":  {"StatefulSet db s -\nPersistentVolumeClaim data v s", "StatefulSet db s -", []string{"deleted data"}},
		"the plan deletes an owner":            {"Database planned c -\nSecret login a c\nConfigMap copy b a", "Secret other o -", nil},
		"the plan changes a workload":          {"Deployment planned d - " + one + "\nPod a p d", "Deployment planned d - " + two, nil},
		"a custom resource is no longer ready": {"Database db c - " + ready, "Database db c - " + broken, []string{"no longer ready db"}},
		"a custom resource was never ready":    {"Database db c - " + broken, "Database db c - " + broken, []string{"never ready db"}},
		"a custom resource turns ready":        {"Database db c - " + broken, "Database db c - " + ready, nil},
		"the operator crashes later": {"Secret other o -", "Secret other o -\nDeployment planned d -\nPod a p d " +
			`status: {containerStatuses: [{name: manager, lastState: {terminated: {exitCode: 2, finishedAt: "2030-01-01T00:00:00Z"}}}]}`,
			[]string{"no longer ready planned"}},
		"its sidecar crashes later": {"Secret other o -", "Secret other o -\nDeployment planned d -\nPod a p d " +
			`status: {initContainerStatuses: [{name: proxy, lastState: {terminated: {exitCode: 2, finishedAt: "2030-01-01T00:00:00Z"}}}]}`,
			[]string{"no longer ready planned"}},
		"the operator crashed at first": {"Secret other o -", "Secret other o -\nDeployment planned d -\nPod a p d " +
			`status: {containerStatuses: [{name: manager, lastState: {terminated: {exitCode: 2, finishedAt: "2010-01-01T00:00:00Z"}}}]}`, nil},
	} {
		operator := bundle.Ref{Group: "apps", Kind: "Deployment", Name: "planned"}
		impact := (&comparison{
			before: snapshotOf(c.before), after: snapshotOf(c.after), secrets: redact.New(),
			planned:   map[bundle.Ref]bool{operator: true, {Group: "example.com", Kind: "Database", Name: "planned"}: true},
			operators: []bundle.Ref{operator}, upgraded: time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC),
		}).impact()
		var got []string
		for _, restart := range impact.Restarts {
			line := restart.Ref.Name + " " + string(restart.Cause)
			for _, change := range restart.Changes {
				line += " " + change.Field
			}
			got = append(got, line)
		}
		for _, ref := range impact.Deleted {
			got = append(got, "deleted "+ref.Name)
		}
		for _, p := range impact.NoLongerReady {
			got = append(got, "no longer ready "+p.Ref.Name)
		}
		for _, p := range impact.NeverReady {
			got = append(got, "never ready "+p.Ref.Name)
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestTheWaitOutlastsAnElectionAndNotAHeartbeat(t *testing.T) {
	start, ref := time.Now(), bundle.Ref{Kind: "Lease", Name: "leader"}
	lease := func(holder string, renewed time.Duration) leases {
		at := metav1.NewMicroTime(start.Add(renewed))
		return leases{ref: coordinationv1.LeaseSpec{HolderIdentity: &holder, RenewTime: &at, LeaseDurationSeconds: new(int32(15))}}
	}
	for name, c := range map[string]struct {
		now   leases
		after time.Duration
		busy  bool
	}{
		"the old holder has stopped":  {lease("old", -time.Second), 20 * time.Second, true},
		"the old holder has given up": {lease("", time.Second), 2 * time.Second, true},
		"there is a new leader":       {lease("new", 16*time.Second), 17 * time.Second, false},
		"the old holder still runs":   {lease("old", time.Second), 2 * time.Second, false},
		"nobody wants it":             {lease("old", -time.Second), 31 * time.Second, false},
	} {
		s := &settling{held: lease("old", -time.Second), podsGone: start}
		if _, busy := s.activity(nil, c.now, start.Add(c.after)); busy != c.busy {
			t.Errorf("%s: busy is %t", name, busy)
		}
	}

	s, busyLooks := &settling{changes: map[bundle.Ref]int{}}, 0
	for version := range 20 {
		beat := listed{Object: &metav1.ObjectMeta{ResourceVersion: fmt.Sprint(version)}}
		if _, busy := s.activity(map[bundle.Ref]listed{{Kind: "ConfigMap", Name: "heartbeat"}: beat}, nil, start); busy {
			busyLooks++
		}
	}
	if busyLooks != maxChanges {
		t.Errorf("a heartbeat delayed the end %d times", busyLooks)
	}
}

func TestARealOperatorsImpact(t *testing.T) {
	s := sandboxtest.Start(t, sandbox.Options{Rehearsal: true, Run: sandboxtest.Runs()})
	client := sandboxtest.NewClient(t, s.Config())
	upgrade := func(t *testing.T, f *fixture.Fixture, to fixture.Options, size int, allow ...plan.Permit) *verdict.Report {
		return rehearseIn(t, s, Options{
			Release: plan.Release{Namespace: f.Namespace, Name: "shop"}, Allow: allow, Keep: func(*sandbox.Sandbox) {},
			From: holding(f.Operator(fixture.Options{})...), Bundle: holding(f.Operator(to)...),
			With: holding(f.Widget("theirs", fixture.V1alpha1, size)),
			OnStep: func(step verdict.Step) {
				if step.Name == "upgrade" && step.Verdict == "" { // The test must not depend on how soon the operator acts.
					workload := sandboxtest.Ref("apps/v1", "Deployment", f.Namespace, fixture.WorkloadName("theirs"))
					client.Await(workload, "{.status.readyReplicas}", "1")
				}
			},
		})
	}
	finds := func(t *testing.T, result *verdict.Report, severity plan.Severity, c plan.Code, text string) {
		t.Helper()
		if !slices.ContainsFunc(result.AllFindings(), func(f plan.Finding) bool {
			return f.Severity == severity && f.Code == c && strings.Contains(fmt.Sprint(f), text)
		}) {
			t.Errorf("want %s[%s] about %q", severity, c, text)
		}
	}

	t.Run("a restart", func(t *testing.T) {
		result := upgrade(t, fixture.New("restart.example.com", "restart"), fixture.Options{Version: 2, Restarts: true}, 2)
		finds(t, result, plan.Warning, code.WorkloadRestarts, "containers[widget].env")
		whole, _ := json.Marshal(result)
		if result.Verdict != verdict.Passed || len(result.Impact.Restarts) != 1 || len(result.Impact.Deleted)+len(result.Impact.Lost) > 0 {
			t.Errorf("got %s", whole)
		}
		if strings.Contains(string(whole), fixture.Password) {
			t.Errorf("the report shows the password: %s", whole)
		}
	})
	t.Run("a rejection that is accepted", func(t *testing.T) {
		result := upgrade(t, fixture.New("reject.example.com", "reject"), fixture.Options{Webhooks: true}, -1,
			plan.Permit{Code: code.UpdateRejected, Object: "theirs"})
		finds(t, result, plan.Accepted, code.UpdateRejected, "size must not be negative")
	})
	t.Run("what the operator made for itself does not fail the delete", func(t *testing.T) {
		f := fixture.New("own.example.com", "own")
		result := rehearseIn(t, s, Options{
			Release: plan.Release{Namespace: f.Namespace, Name: "shop"},
			Bundle:  holding(append(f.Operator(fixture.Options{}), f.Widget("shipped", fixture.V1alpha1, 1))...),
			OnStep: func(step verdict.Step) {
				if step.Name != "delete" || step.Verdict != "" {
					return
				}
				shipped := client.Await(f.Widget("shipped", fixture.V1alpha1, 1), "{.spec.size}", "1")
				made := fixture.Objects(`
{apiVersion: v1, kind: ConfigMap, metadata: {name: own-state, namespace: default}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: own}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
				made[0].SetLabels(shipped.GetLabels())
				made[1].SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(shipped, shipped.GroupVersionKind())})
				client.Apply(append(made, f.Widget("default", fixture.V1alpha1, 1))...)
			},
		})
		if result.Verdict != verdict.Passed {
			t.Errorf("the verdict is %s", result.Verdict)
		}
		finds(t, result, plan.Accepted, code.VolumeData, "data")
	})
	t.Run("the operator gets to act on other users' objects", func(t *testing.T) {
		f := fixture.New("acts.example.com", "acts")
		result := rehearseIn(t, s, Options{
			Release: plan.Release{Namespace: f.Namespace, Name: "shop"}, Keep: func(*sandbox.Sandbox) {}, Settle: time.Minute,
			Bundle: holding(f.Operator(fixture.Options{})...), With: holding(f.Widget("theirs", fixture.V1alpha1, 1)),
		})
		if summary := result.Steps[1].Summary; !strings.Contains(summary, "1 of 1 custom resource ready") {
			t.Errorf("the summary is %q", summary)
		}
	})
	t.Run("another user's object that does not turn ready", func(t *testing.T) {
		f := fixture.New("unready.example.com", "unready")
		result := rehearseIn(t, s, Options{
			Release: plan.Release{Namespace: f.Namespace, Name: "shop"}, Keep: func(*sandbox.Sandbox) {},
			Bundle: holding(f.Operator(fixture.Options{})...), With: holding(fixture.Objects(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: kilns.unready.example.com}
spec:
  group: unready.example.com
  scope: Namespaced
  names: {kind: Kiln, plural: kilns}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
---
apiVersion: unready.example.com/v1
kind: Kiln
metadata: {name: cold}
status: {conditions: [{type: Ready, status: "False", message: out of fuel}]}`)...),
		})
		finds(t, result, plan.Warning, code.NotReady, "out of fuel")
	})
	// This comes last, since a rehearsal that fails leaves its release in the sandbox.
	t.Run("a lossy conversion", func(t *testing.T) {
		result := upgrade(t, fixture.New("lossy.example.com", "lossy"), fixture.Options{Version: 2, Lossy: true, Restarts: true}, 2)
		finds(t, result, plan.Warning, code.WorkloadRestarts, "LOG_FORMAT")
		finds(t, result, plan.Error, code.RewriteLoses, "spec.colour")
		if result.Impact == nil || len(result.Impact.Lost) != 1 || !slices.Equal(result.Impact.Lost[0].Fields, []string{"spec.colour"}) {
			t.Errorf("the impact is %+v", result.Impact)
		}
	})
}
