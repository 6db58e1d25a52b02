package node

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestRestartsAfter(t *testing.T) {
	const always, onFailure, never = corev1.RestartPolicyAlways, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever
	once := corev1.Container{RestartPolicy: new(corev1.ContainerRestartPolicyNever)}
	sidecar := corev1.Container{RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}
	retries := once
	retries.RestartPolicyRules = []corev1.ContainerRestartRule{{
		Action:    corev1.ContainerRestartRuleActionRestart,
		ExitCodes: &corev1.ContainerRestartRuleOnExitCodes{Operator: corev1.ContainerRestartRuleOnExitCodesOpIn, Values: []int32{75}},
	}}
	for name, test := range map[string]struct {
		ofPod           corev1.RestartPolicy
		spec            corev1.Container
		init, simulated bool
		code            int
		want            bool
	}{
		"a server that exits":              {ofPod: always, want: true},
		"a task that succeeds":             {ofPod: onFailure},
		"a task that fails":                {ofPod: onFailure, code: 1, want: true},
		"a simulated task that fails":      {ofPod: onFailure, simulated: true, code: 1},
		"an init container that succeeds":  {ofPod: always, init: true},
		"an init container that fails":     {ofPod: always, init: true, code: 1, want: true},
		"an init container that runs once": {ofPod: always, spec: once, init: true, code: 1},
		"a sidecar of a task":              {ofPod: never, spec: sidecar, init: true, want: true},
		"a rule that matches":              {ofPod: never, spec: retries, code: 75, want: true},
		"a rule that does not":             {ofPod: never, spec: retries, code: 1},
	} {
		c := newContainer(&pod{object: &corev1.Pod{Spec: corev1.PodSpec{RestartPolicy: test.ofPod}}}, test.spec, test.init)
		c.runner = &image{container: c}
		if test.simulated {
			c.runner = simulated{c}
		}
		if got := c.restartsAfter(test.code); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
