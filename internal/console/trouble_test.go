package console

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func (s *scene) kindIn(v view.Kinds, kind string) view.Kind {
	if i := slices.IndexFunc(v.APIs, func(k view.Kind) bool { return k.Group == s.Group && k.Kind == kind }); i >= 0 {
		return v.APIs[i]
	}
	return view.Kind{}
}

// installTwoKinds installs a Note that is ready and a Gadget, with CRDs that are alike.
func (s *scene) installTwoKinds(noteName, gadgetName string) {
	gadgetCRD, gadget := strings.NewReplacer("Note", "Gadget", "notes", "gadgets").Replace(noteCRD), s.note(gadgetName, "calm")
	gadget.SetKind("Gadget")
	s.install(bundleOf(append(s.objects(noteCRD+"---"+gadgetCRD), s.note(noteName, "calm"), gadget)...))
	report := sandboxtest.Ref(s.Group+"/v1", "Note", s.Namespace, noteName)
	report.Object["status"] = map[string]any{"phase": "Ready"}
	s.kube.Apply(report)
}

func counts(kind view.Kind, n int) bool { return kind.Instances != nil && *kind.Instances == n }

func TestAUserWithRightsInOneNamespace(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.kube.Apply(s.objects(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader, namespace: $NS},
 rules: [{apiGroups: ["", $GROUP], resources: [secrets, notes], verbs: [get, list, watch]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: reader, namespace: $NS},
 roleRef: {kind: Role, name: reader}, subjects: [{kind: User, name: $NS}]}`)...)
	s.installTwoKinds("mine", "closed")
	user := rest.CopyConfig(s.config)
	user.Impersonate.UserName = s.Namespace
	s.serve(user, Options{})

	awaitJSON(s, "/releases", func(v view.Releases) bool {
		return v.OnlyNamespace == s.Namespace && len(v.Releases) == 1 && v.Releases[0].Health == plan.Unknown && v.Releases[0].Ready == 1
	})
	s.await("/releases/$NS/shop", "mine", "you need permission to")
	awaitJSON(s, "/apis", func(v view.Kinds) bool {
		note := s.kindIn(v, "Note")
		return counts(note, 1) && note.CountedIn == s.Namespace && s.kindIn(v, "Gadget").Forbidden
	})
	s.await("/apis/Note.$GROUP", "mine", "calm", "shows only <b>$NS</b>")
	s.await("/apis/Note.$GROUP/schema", "How it feels.")
	s.await("/apis/Gadget.$GROUP", "you need permission to list gadgets.$GROUP in the namespace $NS", "Schema")
	s.await("/objects/Note.$GROUP/$NS/mine?whole", "mood: calm", "you need permission to list events", "you lack permission to list")
	if status, body := s.get(apiPrefix + "/objects/Gadget.$GROUP/$NS/closed"); status != http.StatusForbidden {
		t.Errorf("status %d: %s", status, body)
	}
}

func TestAKindThatHangsHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.installTwoKinds("fine", "stuck")
	var mended atomic.Bool
	s.serve(sandboxtest.Intercept(s.config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.Contains(r.URL.Path, "/gadgets") && strings.Contains(r.URL.Path, s.Group+"/") && !mended.Load() {
			<-r.Context().Done()
			return nil, r.Context().Err()
		}
		return next.RoundTrip(r)
	}), Options{})
	awaitJSON(s, "/apis?q=$GROUP", func(v view.Kinds) bool {
		return counts(s.kindIn(v, "Note"), 1) && strings.Contains(s.kindIn(v, "Gadget").Message, "no answer in time")
	})
	awaitJSON(s, "/releases/$NS/shop", func(v view.Release) bool { return v.Health == plan.Unknown && v.Ready == v.Total-1 })
	s.await("/objects/Note.$GROUP/$NS/fine?whole", "mood: calm", "Gadget.$GROUP was not searched")
	mended.Store(true)
	awaitJSON(s, "/apis?q=$GROUP", func(v view.Kinds) bool { return counts(s.kindIn(v, "Gadget"), 1) })
}

func TestADeadConverterAndADeadAPIService(t *testing.T) {
	t.Parallel()
	s := sceneIn(t, sandboxtest.Fresh(t), "default")
	s.kube.Apply(s.objects(noteCRD)[0], s.note("fine", "calm"), s.Operator(fixture.Options{})[0], s.Widget("old", fixture.V1alpha1, 1))
	// No Service stands behind either.
	s.kube.Apply(s.Operator(fixture.Options{Version: 2})[0], s.objects(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.down.example.com},
spec: {group: down.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: default, name: none}}}`)[0])
	awaitJSON(s, "/apis", func(v view.Kinds) bool {
		widget := s.kindIn(v, "Widget")
		return counts(s.kindIn(v, "Note"), 1) && strings.Contains(widget.Message, "conversion webhook") && slices.Equal(widget.PendingMigration, []string{fixture.V1alpha1}) &&
			slices.ContainsFunc(v.APIs, func(k view.Kind) bool { return k.Group == "down.example.com" && k.Presence == plan.Unavailable })
	})
	s.await("/apis?whole", "Migration from v1alpha1 is pending", "unavailable")
	s.await("/apis/Widget.$GROUP", "conversion webhook", "Schema")
	s.await("/apis/Widget.$GROUP/schema", "dimensions")
	s.await("/apis/Thing.down.example.com", "does not answer")
	s.await("/apis/Note.$GROUP", "fine")
	s.await("/objects/Note.$GROUP/$NS/fine?whole", "mood: calm", "down.example.com was not searched")
}
