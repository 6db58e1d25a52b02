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

// inputVersion identifies the content of a ConfigMap or Secret as it was read. The zero value means that the object is absent.
type inputVersion struct{ resourceVersion, digest string }

// readAndWatch reads ConfigMaps and Secrets into data, and watches them from then on, including those that do not exist.
// Only a change to their data counts: a tool that adds an annotation must neither interrupt a run nor end a back-off.
func (r *reconciliation) readAndWatch(ctx context.Context, watch *drift.Watch, refs []bundle.Ref, data Data) (digests []string, err error) {
	targets, seen := drift.Targets{}, map[bundle.Ref]inputVersion{}
	for _, ref := range slices.Compact(slices.SortedFunc(slices.Values(refs), bundle.Ref.Compare)) {
		if r.exceedsInputLimit(data) {
			break
		}
		var readErr error
		data[ref], seen[ref], readErr = readInput(ctx, r.cluster, ref)
		if readErr != nil {
			err = errors.Join(err, fmt.Errorf("read %s: %w", ref, readErr))
		}
		if readErr == nil || apierrors.IsNotFound(readErr) {
			plural := map[string]string{"ConfigMap": "configmaps", "Secret": "secrets"}[ref.Kind]
			targets.Add(selectByName(corev1.SchemeGroupVersion.WithResource(plural), ref), ref.Name, seen[ref].digest)
		}
		digests = append(digests, seen[ref].digest)
	}
	watch.Forget() // An input may change back to content that was reported before.
	watch.Follow(r.lifetime, r.cluster.Metadata, targets, inputFingerprint(r.lifetime, r.cluster, seen))
	return digests, err
}

// exceedsInputLimit reports whether a tenant's inputs are too large already. Reading then stops, since a spec can name a thousand of them.
func (r *reconciliation) exceedsInputLimit(data Data) bool {
	total := 0
	for _, keys := range data {
		for key, value := range keys {
			total += len(key) + len(value)
		}
	}
	return total > origin.MaxInputBytes && !r.spec.AsController
}

// rememberSecrets makes the values of the Secrets in data the ones to redact. If data has none, as when
// the Secrets were deleted along with the Release, the earlier values stay redacted, because the record still has them.
func (r *reconciliation) rememberSecrets(data Data) {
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
		values, _ := helm.ParseValues("", file) // The load reports a file that does not parse.
		secrets.AddSecretValues(values)
	}
	r.secrets = secrets
}

// restoreSecrets reads the values to redact after a restart. It is needed because a removal or a repair does not load the sources.
func (r *reconciliation) restoreSecrets(ctx context.Context) {
	if r.secrets != nil {
		return
	}
	data := Data{}
	for _, ref := range r.spec.Inputs {
		if ref.Kind == "Secret" && !r.exceedsInputLimit(data) {
			data[ref], _, _ = readInput(ctx, r.cluster, ref) // The load reports a Secret that cannot be read.
		}
	}
	r.rememberSecrets(data)
}

// inputFingerprint returns the digest of an input's data. Watches carry only metadata, so it reads an object whose resourceVersion is new.
func inputFingerprint(ctx context.Context, cluster *kube.Cluster, seen map[bundle.Ref]inputVersion) drift.Fingerprint {
	return func(resource schema.GroupResource, live metav1.Object) string {
		kind := map[string]string{"configmaps": "ConfigMap", "secrets": "Secret"}[resource.Resource]
		ref := bundle.Ref{Kind: kind, Namespace: live.GetNamespace(), Name: live.GetName()}
		if seen[ref].resourceVersion == live.GetResourceVersion() {
			return seen[ref].digest
		}
		_, current, err := readInput(ctx, cluster, ref)
		if err != nil {
			return live.GetResourceVersion()
		}
		return current.digest
	}
}

func readInput(ctx context.Context, cluster *kube.Cluster, ref bundle.Ref) (map[string][]byte, inputVersion, error) {
	core := cluster.Core.CoreV1()
	if ref.Kind == "Secret" {
		secret, err := core.Secrets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil {
			return nil, inputVersion{}, err
		}
		return secret.Data, versionOfInput(secret, secret.Data), nil
	}
	configMap, err := core.ConfigMaps(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return nil, inputVersion{}, err
	}
	data := map[string][]byte{}
	for key, text := range configMap.Data {
		data[key] = []byte(text)
	}
	maps.Copy(data, configMap.BinaryData)
	return data, versionOfInput(configMap, data), nil
}

// versionOfInput salts the digest with the UID. The digest ends up in a status, whose readers could otherwise test guesses at a Secret.
func versionOfInput(object metav1.Object, data map[string][]byte) inputVersion {
	text, _ := json.Marshal(data) // A map of strings to bytes always marshals.
	return inputVersion{object.GetResourceVersion(), record.Sum(append([]byte(object.GetUID()), text...))}
}
