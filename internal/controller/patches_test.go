package controller_test

import (
	"testing"

	v1 "dunnage.dev/dunnage/api/v1"
)

func TestAReleaseFollowsItsPatches(t *testing.T) {
	s := newScene(t)
	settings := s.settings("settings", "1")
	r := s.install("app", `patches: [{target: {kind: ConfigMap}, patch: 'data: {extra: first}'}]`, settings)
	s.kube.Await(settings, "{.data.extra}", "first")
	s.patch(r, `spec: {patches: [{target: {name: "set.*"}, patch: '[{op: add, path: /data/extra, value: second}]'}]}`)
	s.kube.Await(settings, "{.data.extra}", "second")
	s.patch(r, `spec: {patches: [{target: {name: other}, patch: 'data: {extra: third}'}]}`)
	s.await(r, v1.ReasonSourceInvalid, "patches[0]", "matches no object")
	s.patch(r, `spec: {patches: null}`)
	s.kube.Await(settings, "{.data.extra}", "")
}

func TestTheControllerDecryptsNothing(t *testing.T) {
	s := newScene(t)
	r := s.release("app", withValues)
	s.chart("app", "")
	s.kube.Apply(s.secret("values", "values.yaml", `{a: "ENC[AES256_GCM,data:YQ==,type:str]", sops: {mac: "ENC[AES256_GCM,data:Yg==,type:str]"}}`), r)
	s.await(r, v1.ReasonSourceInvalid, "the controller decrypts nothing")
}
