package health_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/object/health"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

// resource returns a custom resource at generation 2. Its kind is given as GROUP/KIND.
func resource(kind, content string) *unstructured.Unstructured {
	group, name, _ := strings.Cut(cmp.Or(kind, "example.com/Thing"), "/")
	return fixture.Objects(fmt.Sprintf("{apiVersion: %s/v1, kind: %s, metadata: {name: a, generation: 2}, %s}", group, name, content))[0]
}

// conditions turns "Ready=False,Broken,1 Synced=True" into YAML. After a status come the reason and the observedGeneration.
func conditions(text string) string {
	var list []string
	for condition := range strings.FieldsSeq(text) {
		kind, rest, _ := strings.Cut(condition, "=")
		parts := append(strings.Split(rest, ","), "", "")
		item := fmt.Sprintf("type: %s, status: '%s', reason: '%s'", kind, parts[0], parts[1])
		if parts[2] != "" {
			item += ", observedGeneration: " + parts[2]
		}
		list = append(list, "{"+item+"}")
	}
	return "conditions: [" + strings.Join(list, ", ") + "]"
}

func status(fields ...string) string { return "status: {" + strings.Join(fields, ", ") + "}" }

type judged struct {
	name, kind, content string
	health              plan.Health
	effect              health.Effect
	message             string
}

func check(t *testing.T, needsCondition bool, cases []judged) {
	t.Helper()
	for _, c := range cases {
		got := health.Of(resource(c.kind, c.content), needsCondition)
		if got.Health != c.health || got.Effect() != c.effect || !strings.Contains(got.Message, c.message) {
			t.Errorf("%s: got %+v, want %s with effect %d and %q", c.name, got, c.health, c.effect, c.message)
		}
	}
}

func TestConditions(t *testing.T) {
	with := func(text string) string { return status(conditions(text)) }
	check(t, false, []judged{
		{"ready", "", with("Ready=True Active=False,Idle"), plan.Ready, health.Proceed, ""},
		{"an error may pass", "", with("Ready=False,DialError"), plan.Failing, health.Wait, "Ready is False: DialError"},
		{"on its way", "", with("Ready=False,WaitingForPodsReady"), plan.Progressing, health.Wait, ""},
		{"not known yet", "", with("Ready=Unknown"), plan.Progressing, health.Wait, ""},
		{"work explains a lack", "", with("Ready=False,SecretNotFound Issuing=True"), plan.Progressing, health.Wait, ""},
		{"a retry does not", "", with("Ready=False,SecretNotFound Reconciling=True,Retrying"), plan.Failing, health.Wait, "SecretNotFound"},
		{"stalled", "", with("Reconciling=True Stalled=True,Unsupported,2"), plan.Failing, health.Fail, "Unsupported"},
		{"ready, and out of sync", "", with("Ready=True Synced=False,ReconcileError"), plan.Failing, health.Linger, "Synced"},
		{"available, and degraded", "", with("Available=True Degraded=True"), plan.Failing, health.Linger, "Degraded"},
		{"available, with an unused feature", "", with("Available=True Degraded=False DNSReady=False,Unsupported"), plan.Ready, health.Proceed, ""},
		{"a rollout has ended", "", with("Available=True Progressing=True,NewReplicaSetAvailable"), plan.Ready, health.Proceed, ""},
		{"a rollout is given up", "", with("Available=True Progressing=False,DeadlineExceeded"), plan.Failing, health.Linger, ""},
		{"negative polarity", "", with("NotReady=True,Creating"), plan.Progressing, health.Linger, ""},
		{"only a milestone", "", with("Initialized=True"), plan.Unknown, health.Proceed, "does not say"},
		{"a log", "", with("Error=True Starting=True Error=True Available=True"), plan.Ready, health.Proceed, ""},
		{"severity", "", status("conditions: [{type: Ready, status: 'False', reason: Scaling, severity: Error}]"), plan.Failing, health.Wait, ""},
		{"a map, with truth values", "", status("conditions: {Healthy: {status: true}}"), plan.Ready, health.Proceed, ""},
		{"nonsense", "", status("conditions: [7, {type: 3}], phase: {}, replicas: {}, error: [[]]"), plan.Unknown, health.Proceed, ""},
	})
}

func TestGenerations(t *testing.T) {
	const unseen = "not seen the change"
	const buildFailed = "conditions: [{type: Ready, status: 'False', reason: BuildFailed, message: no such file%s}]"
	check(t, false, []judged{
		{"a stale status", "", status("observedGeneration: 1, phase: Failed"), plan.Progressing, health.Wait, unseen},
		{"a stale success", "", status(conditions("Ready=True,,1")), plan.Progressing, health.Wait, unseen},
		{"a stale failure", "", status(conditions("Stalled=True,,1 Ready=False,Invalid,1")), plan.Progressing, health.Wait, unseen},
		{"a stale failure alone", "", status(conditions("Stalled=True,,1")), plan.Progressing, health.Wait, unseen},
		{"a failure that was left behind", "", status(conditions("Stalled=True,,1 Ready=True,,2")), plan.Ready, health.Proceed, ""},
		{"half seen", "", status(conditions("Accepted=True,,2 Programmed=True,,1")), plan.Progressing, health.Linger, unseen},
		{"a hash is no generation", "", status("observedGeneration: 5f7c, phase: Healthy"), plan.Ready, health.Proceed, ""},
		{"never built", "", status("observedGeneration: -1", fmt.Sprintf(buildFailed, ", observedGeneration: 2")), plan.Failing, health.Wait, "no such file"},
		{"never built, and undated", "", status("observedGeneration: -1", fmt.Sprintf(buildFailed, "")), plan.Failing, health.Wait, "no such file"},
		{"only the default", "", status("observedGeneration: -1"), plan.Progressing, health.Wait, unseen},
	})
}

func TestPhasesAndParts(t *testing.T) {
	parents := func(first, second string) string {
		return status("parents: [{" + conditions(first) + "}, {" + conditions(second) + "}]")
	}
	check(t, false, []judged{
		{"a good phase", "", status("phase: Cluster in healthy state"), plan.Ready, health.Proceed, ""},
		{"work that has ended", "", status("state: SCALING_SUCCEEDED"), plan.Ready, health.Proceed, ""},
		{"a busy phase", "", status("state: NotReady"), plan.Progressing, health.Linger, "status.state is NotReady"},
		{"a bad phase", "", status("phase: CreateFailed, message: no disk"), plan.Failing, health.Linger, "CreateFailed: no disk"},
		{"a strange phase", "", status("phase: Purple"), plan.Unknown, health.Proceed, "Purple"},
		{"a task runs", "example.com/DiskBackup", status("phase: Running"), plan.Progressing, health.Linger, ""},
		{"an aspect", "", status("phase: Running, jobStatus: {state: FAILED}"), plan.Failing, health.Linger, "status.jobStatus.state"},
		{"the past", "", status("phase: Running, history: [{" + conditions("Failed=True") + "}]"), plan.Ready, health.Proceed, ""},
		{"an error", "", status("readyToUse: false, error: {message: no class}"), plan.Failing, health.Linger, "no class"},
		{"replicas", "", "spec: {replicas: 3}, " + status("readyReplicas: 2"), plan.Progressing, health.Linger, "2 of 3"},
		{"members", "", status("zones: {a: {members: 2, readyMembers: 2}, b: {ready: 1/2}}"), plan.Progressing, health.Linger, "1 of 2"},
		{"parents accept", "", parents("Accepted=True,,2", "Accepted=True,,2"), plan.Ready, health.Proceed, ""},
		{"a parent refuses", "", parents("Accepted=True,,2", "Accepted=False,NotAllowedByListeners,2"), plan.Failing, health.Linger, "parents[1]"},
		{"a former parent", "", parents("Accepted=True,,2", "Accepted=False,NoMatchingParent,1"), plan.Ready, health.Proceed, ""},
		{"parents are behind", "", parents("Accepted=True,,1", "Accepted=True,,1"), plan.Progressing, health.Linger, "not seen"},
		{"a listener", "", status(conditions("Programmed=True"), "listeners: [{"+conditions("Conflicted=True")+"}]"), plan.Failing, health.Linger, "listeners[0]"},
		{"no status", "", "spec: {}", plan.Unknown, health.Proceed, "no controller has reported"},
	})
}

func TestKindsWithAReadyCondition(t *testing.T) {
	const repository = "source.toolkit.fluxcd.io/HelmRepository"
	check(t, true, []judged{
		{"no status", "", "status: {}", plan.Unknown, health.Linger, ""},
		{"no condition", "", status("phase: Running"), plan.Progressing, health.Wait, "no condition Ready"},
		{"suspended", "", "spec: {suspend: true}, " + status(conditions("Stalled=True,Invalid")), plan.Unknown, health.Proceed, "suspended; before that"},
		{"suspended from the start", "", "spec: {paused: true}, " + status("observedGeneration: -1"), plan.Unknown, health.Proceed, "suspended"},
		{"suspended while ready", "", "spec: {suspend: true}, " + status(conditions("Ready=True")), plan.Ready, health.Proceed, ""},
		{"stopped", "", status("phase: Stopped", conditions("Ready=False,PodNotFound")), plan.Unknown, health.Proceed, "suspended"},
		{"resumed", "", status(conditions("Paused=True,,1 Ready=True,,1")), plan.Progressing, health.Wait, "not seen"},
		{"static", repository, "spec: {type: oci}, " + status("observedGeneration: -1"), plan.Ready, health.Proceed, ""},
		{"not static", repository, "spec: {}, " + status("observedGeneration: -1"), plan.Progressing, health.Wait, ""},
	})
}

func TestKnownKinds(t *testing.T) {
	const application, csv = "argoproj.io/Application", "operators.coreos.com/ClusterServiceVersion"
	check(t, false, []judged{
		{"a monitor", "monitoring.coreos.com/PodMonitor", "spec: {}", plan.Ready, health.Proceed, ""},
		{"a route", "networking.istio.io/VirtualService", status("validationMessages: [{level: ERROR}]"), plan.Failing, health.Linger, "ERROR"},
		{"a past operation", application, status("health: {status: Healthy}, operationState: {phase: Failed}"), plan.Ready, health.Proceed, ""},
		{"an application", application, status("health: {status: Missing}"), plan.Progressing, health.Linger, "status.health.status is Missing"},
		{"about to install", csv, status("phase: InstallReady"), plan.Progressing, health.Linger, ""},
		{"installed", csv, status("phase: Succeeded, conditions: [{phase: Failed}, {phase: Succeeded}]"), plan.Ready, health.Proceed, ""},
		{"Ceph", "ceph.rook.io/CephCluster", status("phase: Ready, ceph: {health: HEALTH_ERR}"), plan.Failing, health.Linger, "HEALTH_ERR"},
	})
}

func TestASuspendedJobIsReadyAndHasNotCompleted(t *testing.T) {
	job := resource("batch/Job", "spec: {suspend: true}")
	if plain, hook := health.Of(job, false), health.Completion(job); plain.Effect() != health.Proceed || hook.Effect() != health.Wait {
		t.Errorf("as an object %+v, and as a hook %+v", plain, hook)
	}
}
