package node

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	sandboxinfo "dunnage.dev/dunnage/internal/sandbox/info"
)

// earlierCrashes is the restart count that a crashing image starts with, so that a client sees a crash loop at once.
const earlierCrashes = 5

// simulated is the runner of a container in which nothing runs.
type simulated struct{ *container }

// restartPolicy goes by the Pod's policy, which tells a server, that stays ready, from a task, that exits at once.
func (s simulated) restartPolicy() corev1.RestartPolicy {
	switch policy := s.pod.object.Spec.RestartPolicy; {
	case s.sidecar():
		return corev1.RestartPolicyAlways
	case s.init && policy == corev1.RestartPolicyAlways:
		return corev1.RestartPolicyOnFailure
	case policy == corev1.RestartPolicyOnFailure:
		// A simulated container that failed would fail again. Failing its Pod ends a Job sooner.
		return corev1.RestartPolicyNever
	default:
		return policy
	}
}

func (s simulated) run(ctx context.Context) exit {
	if sandboxinfo.StaysPending(s.spec.Image) {
		s.wait(ctx, "ContainerCreating", "Failed", "image "+s.spec.Image+" never starts, on purpose")
		<-ctx.Done()
		return exit{code: cannotStart}
	}
	log := s.begin(nil)
	s.setStarted()
	if sandboxinfo.Crashes(s.spec.Image) {
		log.add("fatal: image " + s.spec.Image + " crashes on purpose")
		return exit{code: 1}
	}
	log.add("the sandbox simulates image " + s.spec.Image + "; nothing runs")
	if s.restartPolicy() == corev1.RestartPolicyAlways {
		s.setReady(true)
		<-ctx.Done()
	}
	return exit{}
}
