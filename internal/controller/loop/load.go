package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/controller/drift"
	"dunnage.dev/dunnage/internal/controller/origin"
	"dunnage.dev/dunnage/internal/record"
	"dunnage.dev/dunnage/plan"
)

// applied stands for a bundle that the record holds, and has none of its objects.
type applied struct {
	stamp    origin.Stamp
	sources  []bundle.Source
	findings plan.Findings
	// attempt identifies the spec and the sources. The objects would not do: a chart may draw new ones each time.
	attempt string
	// digest is the record's.
	digest string
}

type loaded struct {
	applied
	bundle *bundle.Bundle
}

func (p *pass) stillApplied() bool {
	return p.applied != nil && p.rec != nil && p.rec.Latest().Digest == p.applied.digest
}

// load returns a bundle, or a verdict that says why not, or neither if the record has the bundle already.
func (p *pass) load(ctx context.Context) (*loaded, *verdict) {
	data := Data{}
	versions, inputErr := p.readAll(ctx, p.inputs, p.Inputs, data)
	_, loginErr := p.readAll(ctx, p.logins, p.Logins, data)
	if err := errors.Join(inputErr, loginErr); err != nil {
		return nil, new(p.trouble(v1.ReasonSourceUnavailable, err))
	}
	invalid := verdict{State: State{Reason: v1.ReasonSourceInvalid, Stalled: true}, next: p.atInterval()}
	request, err := p.Request(data)
	if err != nil {
		invalid.Message = err.Error()
		return nil, &invalid
	}
	request.Release, request.Namespace, request.Cluster = p.Release.Name, cmp.Or(request.Namespace, p.Release.Namespace), p.config
	defer p.atSource(ctx)()
	if p.stillApplied() && p.sources.Unchanged(ctx, request, p.applied.stamp) {
		return nil, nil
	}
	if p.rec != nil {
		if request.Previous, err = p.library.Previous(ctx, p.Release); err != nil {
			return nil, new(p.trouble(v1.ReasonError, err))
		}
	}
	result, err := p.sources.Load(ctx, request)
	if err != nil {
		return nil, new(p.trouble(v1.ReasonSourceUnavailable, err))
	}
	if result.Bundle == nil {
		invalid.Message, invalid.Findings, invalid.passing = summary(result.Findings), result.Findings, mayPass(result.Findings)
		return nil, &invalid
	}
	// Versions stand for the inputs, because a hash of a Secret's content would let its readers test guesses.
	attempt := record.Sum(fmt.Append(nil, versionOf(p.object), versions, result.Bundle.Sources))
	return &loaded{applied{stamp: result.Stamp, sources: result.Bundle.Sources, findings: result.Findings, attempt: attempt}, result.Bundle}, nil
}

// readAll reads ConfigMaps and Secrets into data, and watches them from there on, those that are missing too.
func (p *pass) readAll(ctx context.Context, watch *drift.Watch, refs []bundle.Ref, data Data) (versions []string, err error) {
	targets := drift.Targets{}
	for _, ref := range slices.Compact(slices.SortedFunc(slices.Values(refs), bundle.Ref.Compare)) {
		version, readErr := p.readInput(ctx, ref, data)
		if readErr != nil {
			err = errors.Join(err, fmt.Errorf("read %s: %w", ref, readErr))
		}
		if readErr == nil || apierrors.IsNotFound(readErr) {
			plural := map[string]string{"ConfigMap": "configmaps", "Secret": "secrets"}[ref.Kind]
			targets.Add(byName(corev1.SchemeGroupVersion.WithResource(plural), ref), ref.Name, version)
		}
		versions = append(versions, version)
	}
	watch.Follow(p.life, p.cluster.Metadata, targets, func(_ schema.GroupResource, live metav1.Object) string { return live.GetResourceVersion() })
	return versions, err
}

func (p *pass) readInput(ctx context.Context, ref bundle.Ref, data Data) (version string, err error) {
	core := p.cluster.Core.CoreV1()
	if ref.Kind == "Secret" {
		secret, err := core.Secrets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil {
			return drift.Absent, err
		}
		data[ref] = secret.Data
		return secret.ResourceVersion, nil
	}
	configMap, err := core.ConfigMaps(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return drift.Absent, err
	}
	data[ref] = map[string][]byte{}
	for key, text := range configMap.Data {
		data[ref][key] = []byte(text)
	}
	maps.Copy(data[ref], configMap.BinaryData)
	return configMap.ResourceVersion, nil
}
