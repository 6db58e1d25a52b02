package reconciler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/controller/drift"
	"dunnage.dev/dunnage/internal/controller/origin"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/source/helm"
)

// input stands for a ConfigMap or Secret as it was read. The zero value is one that is absent.
type input struct{ version, digest string }

// readAll reads ConfigMaps and Secrets into data, and watches them from there on, those that are missing too.
// Only their data counts: a tool that stamps an annotation on one must neither interrupt a run nor end a back-off.
func (p *pass) readAll(ctx context.Context, watch *drift.Watch, refs []bundle.Ref, data Data) (digests []string, err error) {
	targets, seen := drift.Targets{}, map[bundle.Ref]input{}
	for _, ref := range slices.Compact(slices.SortedFunc(slices.Values(refs), bundle.Ref.Compare)) {
		if p.tooMuch(data) {
			break
		}
		var readErr error
		if data[ref], seen[ref], readErr = readInput(ctx, p.cluster, ref); readErr != nil {
			err = errors.Join(err, fmt.Errorf("read %s: %w", ref, readErr))
		}
		if readErr == nil || apierrors.IsNotFound(readErr) {
			plural := map[string]string{"ConfigMap": "configmaps", "Secret": "secrets"}[ref.Kind]
			targets.Add(byName(corev1.SchemeGroupVersion.WithResource(plural), ref), ref.Name, seen[ref].digest)
		}
		digests = append(digests, seen[ref].digest)
	}
	watch.Forget() // An input may return to what it was.
	watch.Follow(p.life, p.cluster.Metadata, targets, byContent(p.life, p.cluster, seen))
	return digests, err
}

// tooMuch reports whether a tenant's inputs are past their limit, so that no more are to be read. A spec can name a thousand.
func (p *pass) tooMuch(data Data) bool {
	total := 0
	for _, keys := range data {
		for key, value := range keys {
			total += len(key) + len(value)
		}
	}
	return total > origin.MaxInputBytes && !p.OwnIdentity
}

// hide keeps the values of the Secrets among the inputs out of what is shown. If there are none, as when
// they were deleted with the object, those that were last read stay hidden: the record still has them.
func (p *pass) hide(data Data) {
	var files [][]byte
	for ref, keys := range data {
		if ref.Kind == "Secret" {
			files = slices.AppendSeq(files, maps.Values(keys))
		}
	}
	if files == nil {
		return
	}
	secrets := redact.New()
	for _, file := range files {
		values, _ := helm.ParseValues("", file) // The load reports a bad file.
		secrets.AddSecretValues(values)
	}
	p.secrets = secrets
}

// recallSecrets reads what is to be hidden after a restart, since a removal or a repair loads nothing.
func (p *pass) recallSecrets(ctx context.Context) {
	data := Data{}
	for _, ref := range p.Inputs {
		if ref.Kind == "Secret" && p.secrets == nil && !p.tooMuch(data) {
			data[ref], _, _ = readInput(ctx, p.cluster, ref) // A load reports one that cannot be read.
		}
	}
	p.hide(data)
}

func byContent(ctx context.Context, c *kube.Cluster, seen map[bundle.Ref]input) drift.Fingerprint {
	return func(resource schema.GroupResource, live metav1.Object) string {
		kind := map[string]string{"configmaps": "ConfigMap", "secrets": "Secret"}[resource.Resource]
		ref := bundle.Ref{Kind: kind, Namespace: live.GetNamespace(), Name: live.GetName()}
		if seen[ref].version == live.GetResourceVersion() {
			return seen[ref].digest
		}
		_, now, err := readInput(ctx, c, ref)
		if err != nil {
			return live.GetResourceVersion()
		}
		return now.digest
	}
}

func readInput(ctx context.Context, c *kube.Cluster, ref bundle.Ref) (map[string][]byte, input, error) {
	core := c.Core.CoreV1()
	if ref.Kind == "Secret" {
		secret, err := core.Secrets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil {
			return nil, input{}, err
		}
		return secret.Data, inputOf(secret, secret.Data), nil
	}
	configMap, err := core.ConfigMaps(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return nil, input{}, err
	}
	data := map[string][]byte{}
	for key, text := range configMap.Data {
		data[key] = []byte(text)
	}
	maps.Copy(data, configMap.BinaryData)
	return data, inputOf(configMap, data), nil
}

// inputOf salts the digest with the UID, since it reaches a status, whose readers could otherwise test guesses at a Secret.
func inputOf(object metav1.Object, data map[string][]byte) input {
	text, _ := json.Marshal(data) // It holds only text and bytes.
	return input{object.GetResourceVersion(), record.Sum(append([]byte(object.GetUID()), text...))}
}
