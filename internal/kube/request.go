package kube

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"
)

// The dynamic client parses each answer five times. Lists and applies are most of what a run receives, so they go without it.

// within directs a request to a version of a group, and to a namespace unless that is empty.
func within(request *rest.Request, version schema.GroupVersion, namespace string) *rest.Request {
	root := "/apis"
	if version.Group == "" {
		root = "/api"
	}
	return request.AbsPath(root, version.Group, version.Version).NamespaceIfScoped(namespace, namespace != "")
}

// decodeAnswer sends a request with its options, and parses the answer once.
func decodeAnswer(ctx context.Context, request *rest.Request, options runtime.Object, into any) error {
	result := request.SpecificallyVersionedParams(options, metav1.ParameterCodec, metav1.SchemeGroupVersion).
		SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	data, err := result.Raw()
	if err != nil {
		return result.Error() // Unlike the error of Raw, this one has the server's Status.
	}
	if err := utiljson.Unmarshal(data, into); err != nil {
		return fmt.Errorf("decode the answer from %s: %w", request.URL().Path, err)
	}
	return nil
}
