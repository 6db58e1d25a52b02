package console

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/release/store"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func (s *scene) awaitWait(texts ...string) {
	s.Helper()
	awaitJSON(s, "/releases/$NS/shop", func(v view.Release) bool {
		return v.Run != nil && !v.Run.Abandoned && slices.ContainsFunc(v.Run.Waits, func(w view.Wait) bool {
			return s.match("", fmt.Sprint(w.Action.Doing(), " ", view.Node{Ref: w.Ref, Title: w.Title}, ": ", w.Message, " ", w.Blocks), texts) == nil
		})
	})
	s.await("/releases/$NS/shop", "A run is in progress", "Began")
}

func (s *scene) beginApply(yaml string, kinds ...schema.GroupKind) (stop func()) {
	b := bundleOf(s.objects(yaml)...)
	b.RuntimeKinds = kinds
	return s.begin(func(ctx context.Context) { _, _ = s.client.Apply(ctx, s.release, b, dunnage.Options{}) })
}

func TestARunWaitsForAnObject(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.beginApply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: gate, annotations: {dunnage.dev/ready: "has(self.data.open)"}}, data: {a: b}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: later, annotations: {config.kubernetes.io/depends-on: /namespaces/$NS/ConfigMap/gate}}}`)
	s.awaitWait("waiting for ConfigMap $NS/gate: the rule", "[ConfigMap $NS/later]")
	s.kube.Apply(s.objects("{apiVersion: v1, kind: ConfigMap, metadata: {name: gate, namespace: $NS}, data: {open: now}}")...)
	awaitJSON(s, "/releases/$NS/shop", func(v view.Release) bool { return v.Run == nil && v.Health == plan.Ready })
}

func TestARunWaitsForAKind(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.beginApply(string(fixture.YAML(append(s.Operator(fixture.Options{}), s.note("early", "calm"))...)), schema.GroupKind{Group: s.Group, Kind: "Note"})
	s.awaitWait("Note", "no controller has registered it yet", "[Note $NS/early]")
}

func TestARunWaitsForAHook(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.beginApply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: later}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: slow, annotations: {helm.sh/hook: pre-install}},
 spec: {template: {spec: {restartPolicy: Never, schedulingGates: [{name: example.com/never}], serviceAccountName: none, containers: [{name: c, image: example.com/slow}]}}}}`)
	s.awaitWait("running Job $NS/slow: it has not completed")
}

func TestARunWaitsForAMigration(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.install(bundleOf(s.objects(noteCRD)...))
	s.kube.Apply(s.note("old", "calm"))
	var err error
	s.client, err = dunnage.New(sandboxtest.Intercept(s.config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method != http.MethodGet && strings.HasSuffix(r.URL.Path, "/notes/old") && !r.URL.Query().Has("dryRun") {
			<-r.Context().Done()
			return nil, r.Context().Err()
		}
		return next.RoundTrip(r)
	}))
	s.check(err)
	s.beginApply(strings.Replace(noteCRD, "- name: v1", "- name: v2", 1))
	s.awaitWait("migrating", "notes.$GROUP")
}

func TestADeleteWaitsForFinalizers(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	mine, theirs := s.note("mine", "calm"), s.note("theirs", "calm")
	mine.SetFinalizers([]string{"example.com/mine"})
	theirs.SetFinalizers([]string{"example.com/theirs"})
	s.install(bundleOf(s.objects(noteCRD)[0], mine))
	s.kube.Apply(theirs)
	awaitJSON(s, "/releases/$NS/shop/removal?crds=true", func(v view.Removal) bool {
		return v.Blocked && strings.Contains(fmt.Sprint(v.Findings[0].Affected), "theirs")
	})
	awaitJSON(s, "/releases/$NS/shop/removal", func(v view.Removal) bool { return !v.Blocked && v.Deletes == 1 })
	s.begin(func(ctx context.Context) {
		_, _ = s.client.Delete(ctx, s.release, dunnage.DeleteOptions{CRDs: true, Options: dunnage.Options{Instances: dunnage.DeleteInstances}})
	})
	s.awaitWait("Note $NS/mine", "the finalizer example.com/mine has not been removed")
	s.awaitWait("Note $NS/theirs", "the finalizer example.com/theirs has not been removed")
}

func TestARunThatPublishesNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.install(bundleOf(s.objects("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}")...))
	c, err := kube.New(s.config)
	s.check(err)
	records := store.New(c, s.release)
	rec, err := records.Load(t.Context())
	s.check(err)
	rec.Latest().State = plan.Pending
	s.check(records.Save(t.Context(), rec))
	renew := func(at time.Time) {
		s.kube.Apply(s.objects(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: dunnage.lock.shop, namespace: $NS},
spec: {holderIdentity: old, renewTime: "` + at.UTC().Format(metav1.RFC3339Micro) + `"}}`)...)
	}
	renew(time.Now().Add(time.Hour))
	s.await("/releases/$NS/shop", "A run is in progress", "has not said what it waits for", "!not waiting for anything")
	renew(time.Now().Add(-time.Hour))
	s.await("/releases/$NS/shop", "A run stopped part way")
}
