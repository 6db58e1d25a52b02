package backend

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	extensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"

	"dunnage.dev/dunnage/internal/sandbox/wire"
)

// inject does the work of a CA injector for each simulated webhook and APIService, and
// notes them for the report. It reads only caches, so one pass covers everything.
//
// A webhook's caBundle is filled in only if it contains no certificate, because
// the API server trusts the simulation's CA anyway. The aggregator has no such
// setting, so the CA is always added to an APIService's caBundle.
func (b *Backends) inject(ctx context.Context, _ string) error {
	return errors.Join(b.injectAdmission(ctx), b.injectConversions(ctx), b.injectAPIServices(ctx))
}

func (b *Backends) injectAdmission(ctx context.Context) error {
	informers, client := b.shared.Admissionregistration().V1(), b.core.AdmissionregistrationV1()
	mutating, err1 := informers.MutatingWebhookConfigurations().Lister().List(labels.Everything())
	validating, err2 := informers.ValidatingWebhookConfigurations().Lister().List(labels.Everything())
	errs := []error{err1, err2}
	for _, configuration := range mutating {
		var paths []string
		for i, hook := range configuration.Webhooks {
			webhook := wire.Webhook{Kind: "MutatingWebhookConfiguration", Configuration: configuration.Name, Name: hook.Name}
			if b.needsCA(webhook, hook.ClientConfig) {
				paths = append(paths, fmt.Sprintf("/webhooks/%d/clientConfig/caBundle", i))
			}
		}
		errs = append(errs, setCA(ctx, client.MutatingWebhookConfigurations().Patch, configuration, b.ca.Cert, paths...))
	}
	for _, configuration := range validating {
		var paths []string
		for i, hook := range configuration.Webhooks {
			webhook := wire.Webhook{Kind: "ValidatingWebhookConfiguration", Configuration: configuration.Name, Name: hook.Name}
			if b.needsCA(webhook, hook.ClientConfig) {
				paths = append(paths, fmt.Sprintf("/webhooks/%d/clientConfig/caBundle", i))
			}
		}
		errs = append(errs, setCA(ctx, client.ValidatingWebhookConfigurations().Patch, configuration, b.ca.Cert, paths...))
	}
	return errors.Join(errs...)
}

func (b *Backends) needsCA(hook wire.Webhook, config admissionv1.WebhookClientConfig) bool {
	service := config.Service
	if service == nil {
		b.warnOfURL(hook.Kind+" "+hook.Configuration, "webhook "+hook.Name)
		return false
	}
	if !b.simulates(service.Namespace, service.Name, service.Port) {
		return false
	}
	note(b.notes, b.notes.webhooks, hook)
	return !containsCertificate(config.CABundle)
}

func (b *Backends) injectConversions(ctx context.Context) error {
	crds, err := b.crds.Apiextensions().V1().CustomResourceDefinitions().Lister().List(labels.Everything())
	for _, crd := range crds {
		conversion := crd.Spec.Conversion
		if conversion == nil || conversion.Webhook == nil || conversion.Webhook.ClientConfig == nil {
			continue
		}
		config := conversion.Webhook.ClientConfig
		if config.Service == nil {
			b.warnOfURL("CustomResourceDefinition "+crd.Name, "the conversion webhook")
		} else if b.simulates(config.Service.Namespace, config.Service.Name, config.Service.Port) {
			b.notes.conversion(crd.Name)
			if !containsCertificate(config.CABundle) {
				patch := b.extensions.ApiextensionsV1().CustomResourceDefinitions().Patch
				err = errors.Join(err, setCA(ctx, patch, crd, b.ca.Cert, "/spec/conversion/webhook/clientConfig/caBundle"))
			}
		}
	}
	return err
}

func (b *Backends) injectAPIServices(ctx context.Context) error {
	apis, err := b.apiServices.Apiregistration().V1().APIServices().Lister().List(labels.Everything())
	for _, api := range apis {
		if service := api.Spec.Service; service == nil || !b.simulates(service.Namespace, service.Name, service.Port) {
			continue
		}
		note(b.notes, b.notes.apiServices, api.Name)
		if api.Spec.InsecureSkipTLSVerify || bytes.Contains(api.Spec.CABundle, b.ca.Cert) {
			continue
		}
		bundle := b.ca.Cert
		if containsCertificate(api.Spec.CABundle) {
			bundle = slices.Concat(bundle, api.Spec.CABundle)
		}
		err = errors.Join(err, setCA(ctx, b.aggregator.ApiregistrationV1().APIServices().Patch, api, bundle, "/spec/caBundle"))
	}
	return err
}

func (b *Backends) warnOfURL(object, webhook string) {
	message := webhook + " is given by URL, which the sandbox does not dial; calls to it fail"
	note(b.notes, b.notes.warnings, wire.Warning{Object: object, Message: message})
}

func containsCertificate(bundle []byte) bool {
	_, err := cert.ParseCertsPEM(bundle)
	return err == nil
}

type patchFunc[T any] func(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error)

// setCA writes bundle at the paths, unless the object has changed since it was read.
func setCA[T metav1.Object](ctx context.Context, patch patchFunc[T], object T, bundle []byte, paths ...string) error {
	if len(paths) == 0 {
		return nil
	}
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	operations := []operation{{"replace", "/metadata/resourceVersion", object.GetResourceVersion()}}
	for _, path := range paths {
		operations = append(operations, operation{"add", path, bundle})
	}
	data, err := json.Marshal(operations)
	if err == nil {
		_, err = patch(ctx, object.GetName(), types.JSONPatchType, data, metav1.PatchOptions{FieldManager: FieldManager})
	}
	return err
}

// dropSchemas keeps the bulk of each CRD out of the cache.
func dropSchemas(object any) (any, error) {
	if crd, ok := object.(*extensionsv1.CustomResourceDefinition); ok {
		crd.Spec.Versions, crd.Annotations, crd.ManagedFields = nil, nil, nil
	}
	return object, nil
}
