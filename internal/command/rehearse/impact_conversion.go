package rehearse

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/internal/crd/conversion"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/plan"
)

// conversionLosses converts each custom resource to every other version that is served or stored, and back, with the
// new operator's webhook. A read alone would show nothing while the object is still stored as it was written.
func (r *rehearsal) conversionLosses(ctx context.Context, c *comparison) (losses []verdict.Loss, gaps plan.Findings, _ error) {
	var kinds []schema.GroupKind
	byKind := map[schema.GroupKind][]*unstructured.Unstructured{}
	for _, ref := range c.after.refs() {
		crd := c.after.crds[ref.GroupKind()]
		if _, converts := meta.ConversionService(crd); !converts {
			continue
		}
		// The object as the old operator left it has the values that the new one may have lost since.
		object := c.after.objects[ref].content
		if old := c.before.objects[ref].content; old != nil && meta.Version(crd, old.GroupVersionKind().Version) != nil {
			object = old
		}
		if byKind[ref.GroupKind()] == nil {
			kinds = append(kinds, ref.GroupKind())
		}
		byKind[ref.GroupKind()] = append(byKind[ref.GroupKind()], object)
	}
	for _, kind := range kinds {
		crd := c.after.crds[kind]
		schemas := conversion.SchemasOf(crd)
		trip := roundTrip{crd, schemas, conversion.NewWebhook(r.cluster, crd, schemas)}
		found, err := kube.Map(ctx, byKind[kind], func(object *unstructured.Unstructured) ([]verdict.Loss, error) {
			return trip.losses(ctx, object)
		})
		if errors.Is(err, conversion.ErrUnreachable) {
			gaps = append(gaps, impactUnchecked(meta.CRDRef(crd.Name), "its objects could not be converted there and back: "+err.Error(), ""))
			continue
		}
		if err != nil {
			return nil, nil, err
		}
		losses = append(losses, slices.Concat(found...)...)
	}
	// A simulated webhook loses whatever the versions spell differently. The step reports it as unchecked.
	simulated, err := r.sandbox.Report(ctx)
	losses = slices.DeleteFunc(losses, func(loss verdict.Loss) bool {
		return slices.ContainsFunc(simulated.Conversions, func(s sandbox.Conversion) bool { return s.CRD == loss.CRD && s.Objects > 0 })
	})
	for _, loss := range losses {
		for i, field := range loss.Fields {
			loss.Fields[i] = c.secrets.Key(field)
		}
	}
	return losses, gaps, err
}

type roundTrip struct {
	crd     *meta.CRD
	schemas conversion.Schemas
	webhook *conversion.Webhook
}

func (t roundTrip) losses(ctx context.Context, object *unstructured.Unstructured) (losses []verdict.Loss, _ error) {
	own := object.GroupVersionKind().Version
	for _, through := range t.crd.Spec.Versions {
		inUse := through.Served || through.Storage
		if through.Name == own || !inUse {
			continue
		}
		there, err := t.webhook.Convert(ctx, object, through.Name)
		if err != nil {
			return nil, err
		}
		back, err := t.webhook.Convert(ctx, there, own)
		if err != nil {
			return nil, err
		}
		lost := slices.Concat(t.schemas.Lost(object, back), t.schemas.LostZeros(object, back, through.Name))
		// The operator writes the status again.
		lost = slices.DeleteFunc(lost, func(field string) bool { return field == "status" || strings.HasPrefix(field, "status.") })
		if len(lost) > 0 {
			losses = append(losses, verdict.Loss{
				Ref: bundle.Object{Unstructured: object}.Ref(), CRD: t.crd.Name, Through: through.Name, Stored: through.Storage,
				Fields: slices.Compact(slices.Sorted(slices.Values(lost))),
			})
		}
	}
	return losses, nil
}
