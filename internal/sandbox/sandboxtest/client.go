package sandboxtest

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Client sets objects up, and watches them, without the code under test. Its
// methods find the object in the cluster by the kind and name of the one given.
type Client struct {
	// Core is for what is not an object, such as logs.
	Core kubernetes.Interface
	// Manager is the field manager of its writes.
	Manager string

	t       testing.TB
	objects client.Client
}

// NewClient returns a Client that fails t.
func NewClient(t testing.TB, config *rest.Config) *Client {
	t.Helper()
	config = rest.CopyConfig(config)
	config.WarningHandler = rest.NoWarnings{}
	// Without a logger, controller-runtime prints a stack trace after 30 s. It takes logr.Discard for none.
	objects, err := client.New(config, client.Options{Log: logr.FromSlogHandler(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	return &Client{Core: kubernetes.NewForConfigOrDie(config), Manager: "test", t: t, objects: objects}
}

// TryApply applies an object once, server-side and with force.
func (c *Client) TryApply(object *unstructured.Unstructured) error {
	desired := client.ApplyConfigurationFromUnstructured(object.DeepCopy())
	return c.objects.Apply(c.t.Context(), desired, client.FieldOwner(c.Manager), client.ForceOwnership)
}

// Apply applies the objects in order, each until its kind is served and its webhooks answer.
func (c *Client) Apply(objects ...*unstructured.Unstructured) {
	c.t.Helper()
	for _, object := range objects {
		var err error
		Eventually(c.t, func() error {
			if err = c.TryApply(object); apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
				return nil
			}
			return err
		})
		if err != nil {
			c.t.Fatal(err)
		}
	}
}

// Get reads an object once.
func (c *Client) Get(object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(object.GroupVersionKind())
	return live, c.objects.Get(c.t.Context(), client.ObjectKeyFromObject(object), live)
}

// Await waits until a JSONPath template, as kubectl takes it, gives want. It returns the object.
func (c *Client) Await(object *unstructured.Unstructured, template, want string) (live *unstructured.Unstructured) {
	c.t.Helper()
	path := jsonpath.New("").AllowMissingKeys(true)
	if err := path.Parse(template); err != nil {
		c.t.Fatal(err)
	}
	Eventually(c.t, func() (err error) {
		if live, err = c.Get(object); err != nil {
			return err
		}
		var got strings.Builder
		if err := path.Execute(&got, live.Object); err != nil || got.String() == want {
			return err
		}
		return fmt.Errorf("%s %s: %s is %q, want %q; status: %v", live.GetKind(), live.GetName(), template, &got, want, live.Object["status"])
	})
	return live
}

// Delete deletes an object and waits until it has gone.
func (c *Client) Delete(object *unstructured.Unstructured) {
	c.t.Helper()
	if err := c.objects.Delete(c.t.Context(), object.DeepCopy(), client.PropagationPolicy(metav1.DeletePropagationBackground)); err != nil {
		c.t.Fatal(err)
	}
	c.AwaitGone(object)
}

// AwaitGone waits until an object does not exist.
func (c *Client) AwaitGone(object *unstructured.Unstructured) {
	c.t.Helper()
	Eventually(c.t, func() error {
		live, err := c.Get(object)
		if err == nil {
			return fmt.Errorf("%s %s still exists; finalizers: %v; status: %v",
				live.GetKind(), live.GetName(), live.GetFinalizers(), live.Object["status"])
		}
		return client.IgnoreNotFound(err)
	})
}

// Ref returns an object that only names one.
func Ref(apiVersion, kind, namespace, name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetAPIVersion(apiVersion)
	object.SetKind(kind)
	object.SetNamespace(namespace)
	object.SetName(name)
	return object
}
