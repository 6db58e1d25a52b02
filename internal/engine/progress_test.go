package engine

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

func TestPublishedProgressHasNoSecretEvenIfTheUserSeesThem(t *testing.T) {
	secret := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Secret", "stringData": map[string]any{"key": "correct-horse-battery", "user": "admin"},
	}}
	r := &run{Release: &Release{secrets: redact.New(secret)}, showSecrets: true}
	padding := strings.Repeat(". ", maxWaitMessage/2-7) // The cut falls within the secret.
	r.emit(plan.Event{Type: plan.EventWaiting, Step: "a", Message: padding + "correct-horse-battery"})
	r.emit(plan.Event{Type: plan.EventWaiting, Step: "b", Ref: bundle.Ref{Kind: "Secret", Name: "login"}, Message: "admin is refused"})
	published := fmt.Sprint(r.progress.snapshot(time.Now().Add(slowStep)))
	if strings.Contains(published, "correct") || strings.Contains(published, "admin") || !strings.Contains(published, "login") {
		t.Error(published)
	}
}

func TestPublishedProgressIsBounded(t *testing.T) {
	var p progress
	for i := range 100 {
		p.note(plan.Event{Type: plan.EventWaiting, Step: fmt.Sprint(i), Message: strings.Repeat("<", 10_000)})
	}
	p.note(plan.Event{Type: plan.EventFinished, Step: "0"})
	var published plan.RunProgress
	text := p.encode()
	if err := json.Unmarshal([]byte(text), &published); err != nil {
		t.Fatal(err)
	}
	if len(text) > maxProgressSize || len(published.Waits) == 0 || len(published.Waits)+published.Omitted != 99 {
		t.Errorf("%d bytes, with %d waits and %d omitted", len(text), len(published.Waits), published.Omitted)
	}
}
