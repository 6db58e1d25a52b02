package plane

import (
	"context"
	"crypto/subtle"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/pkg/apis/apps"
	"k8s.io/kubernetes/pkg/apis/batch"
	"k8s.io/kubernetes/pkg/apis/core"

	"dunnage.dev/dunnage/internal/sandbox/pull"
)

// givenImages is an admission plugin that notes the images which the holder of the parent's token writes into workloads.
// It goes by the token and not by the user, whom a Pod with enough permissions could impersonate.
type givenImages struct {
	token string
	given *pull.Given
}

// fromParent is the context key of a request that has the parent's token.
type fromParent struct{}

// install puts the plugin before all others, so that it sees an object as it was sent and not as a webhook changed it.
func (g givenImages) install(config *app.Config) {
	builtIn, front := config.KubeAPIs.ControlPlane.Generic, config.Aggregator.GenericConfig
	builtIn.AdmissionControl = admission.NewChainHandler(g, builtIn.AdmissionControl)
	build := front.BuildHandlerChainFunc
	front.BuildHandlerChainFunc = func(api http.Handler, c *server.Config) http.Handler {
		filters := build(api, c) // One of them removes the token from the request.
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+g.token)) == 1 {
				r = r.WithContext(context.WithValue(r.Context(), fromParent{}, true))
			}
			filters.ServeHTTP(w, r)
		})
	}
}

// Handles implements admission.Interface.
func (givenImages) Handles(operation admission.Operation) bool {
	return operation == admission.Create || operation == admission.Update
}

// Admit implements admission.MutationInterface, and changes nothing.
func (g givenImages) Admit(ctx context.Context, request admission.Attributes, _ admission.ObjectInterfaces) error {
	if ctx.Value(fromParent{}) == nil {
		return nil
	}
	// The result of a patch also has the containers that an operator added earlier.
	earlier := imagesOf(request.GetOldObject())
	for _, image := range imagesOf(request.GetObject()) {
		if !slices.Contains(earlier, image) {
			g.given.Add(image)
		}
	}
	return nil
}

func imagesOf(object runtime.Object) (images []string) {
	var pod core.PodSpec
	switch workload := object.(type) {
	case *core.Pod:
		pod = workload.Spec
	case *core.ReplicationController:
		if workload.Spec.Template != nil {
			pod = workload.Spec.Template.Spec
		}
	case *apps.ReplicaSet:
		pod = workload.Spec.Template.Spec
	case *apps.Deployment:
		pod = workload.Spec.Template.Spec
	case *apps.StatefulSet:
		pod = workload.Spec.Template.Spec
	case *apps.DaemonSet:
		pod = workload.Spec.Template.Spec
	case *batch.Job:
		pod = workload.Spec.Template.Spec
	case *batch.CronJob:
		pod = workload.Spec.JobTemplate.Spec.Template.Spec
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		images = append(images, container.Image)
	}
	return images
}
