package stacks_test

import (
	"encoding/json"
	"strings"
	"testing"

	"dunnage.dev/dunnage/internal/command/stack"
	"dunnage.dev/dunnage/internal/test/e2e"
)

func TestACustomResourceThatItsReleaseKeepsStillStopsANarrowing(t *testing.T) {
	s := newScene(t)
	kept := e2e.Annotated(s.Thing("kept", "colour: red"), "helm.sh/resource-policy", "keep")
	s.apply(s.release("crds", s.Things(e2e.Coloured)), s.release("app", kept, s.Settings("a", "1")))
	if p := s.plan(s.release("crds", s.Things(e2e.Sized)), s.release("app", s.Settings("a", "1"))); !p.Releases[0].Plan.Findings.Refused() {
		t.Errorf("the field of an object that stays was not missed: %v", p.AllFindings())
	}
}

func TestAChartComesAfterThePasswordThatItLooksUpAndHidesTheOldOne(t *testing.T) {
	s := newScene(t)
	stackWith := func(password string) []*stack.Release {
		return []*stack.Release{
			s.chart("app", `apiVersion: v1
kind: ConfigMap
metadata: {name: copy}
data: {greeting: {{ dig "data" "key" "" (lookup "v1" "Secret" "$NS" "login") | b64dec | quote }}}`),
			s.chart("db", "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {key: "+password+"}}"),
		}
	}
	s.hasOrder(s.apply(stackWith("plum-4711-walnut")...), "db, app<db")
	shown, err := json.Marshal(s.plan(stackWith("pear-0815-hazel")...))
	s.Check(err)
	if text := string(shown); !strings.Contains(text, "greeting") || strings.Contains(text, "walnut") || strings.Contains(text, "hazel") {
		t.Errorf("got %s", text)
	}
}
