package fields_test

import (
	"testing"

	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/test/fixture"
)

func TestContests(t *testing.T) {
	live := fixture.Objects(`{apiVersion: v1, kind: Pod, spec: {replicas: 2}, metadata: {managedFields: [
  {manager: dunnage, operation: Apply, fieldsV1: {"f:spec": {"f:ours": {}}}},
  {manager: node, operation: Update, subresource: status, fieldsV1: {"f:status": {"f:phase": {}}}},
  {manager: team, operation: Apply, fieldsV1: {"f:spec": {"f:theirs": {}, "f:tags": {'v:"a"': {}}, "f:containers": {'k:{"name":"app"}': {"f:image": {}}}}}}]}}`)[0]
	for body, want := range map[string]bool{
		"spec: {ours: 1, new: 1}, status: {phase: x}":   false,
		"spec: {theirs: false}":                         true,
		"spec: {replicas: 3}":                           true,
		"spec: {tags: [a]}":                             true,
		"spec: {tags: [b, {c: d}]}":                     false,
		"spec: {containers: [{name: app, image: x}]}":   true,
		"spec: {containers: [{name: app, args: [x]}]}":  false,
		"spec: {containers: [{name: other, image: x}]}": false,
	} {
		if got := fields.SetsFieldsOfOthers(fixture.Objects("{apiVersion: v1, kind: Pod, " + body + "}")[0], live); got != want {
			t.Errorf("%s: got %t", body, got)
		}
	}
}
