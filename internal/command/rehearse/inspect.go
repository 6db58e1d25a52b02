package rehearse

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// reading is the objects of one resource as they are now.
type reading struct {
	version string
	webhook bool
	objects map[types.UID]*unstructured.Unstructured
	// failure is why they cannot be read.
	failure error
}

// inspect checks that the other user's objects are intact. It also marks the step as unchecked if objects went through a
// simulated conversion webhook, which proves nothing about the real one.
func (r *rehearsal) inspect(ctx context.Context, step *verdict.Step) error {
	readings := r.readWitnesses(ctx)
	// The report is taken after the objects are read, since reading them may have needed a conversion too.
	simulated, err := r.sandbox.Report(ctx)
	if err != nil {
		return err
	}
	for _, c := range simulated.Conversions {
		watched := slices.ContainsFunc(r.witnesses, func(w *witness) bool { return w.crd == c.CRD })
		convertedInThisStep := c.Objects > r.converted[c.CRD]
		watchedWereConverted := watched && c.Objects > 0
		if convertedInThisStep || watchedWereConverted {
			step.Findings = append(step.Findings, plan.Finding{
				Severity: plan.Unchecked, Code: code.StandInConversion, Ref: meta.CRDRef(c.CRD),
				Summary: "objects went through a simulated conversion webhook, which changes only their apiVersion",
				Hint:    "Run the real one with --pull, or --run IMAGE=COMMAND.",
			})
		}
		r.converted[c.CRD] = c.Objects
	}
	if len(r.witnesses) == 0 {
		return nil
	}
	intact, unchecked := 0, 0
	for _, w := range r.witnesses {
		accepted := slices.ContainsFunc(step.Findings, func(f plan.Finding) bool {
			losesFields := f.Code == code.FieldInUse || f.Code == code.RewriteLoses
			return f.Severity == plan.Accepted && losesFields && f.Ref == meta.CRDRef(w.crd)
		})
		simulatedConversion := r.converted[w.crd] > 0
		f, damaged := w.judge(readings[w.resource], accepted, simulatedConversion)
		if damaged {
			step.Findings = append(step.Findings, f)
		}
		switch {
		case f.Severity == plan.Unchecked:
			unchecked++
		case damaged:
		case simulatedConversion:
			unchecked++
		default:
			intact++
		}
	}
	step.Summary += fmt.Sprintf("; %d of %s of other users intact", intact, tally.Of(len(r.witnesses), "object"))
	if unchecked > 0 {
		step.Summary += fmt.Sprintf(", %d unchecked", unchecked)
	}
	return nil
}

func (r *rehearsal) readWitnesses(ctx context.Context) map[schema.GroupVersionResource]*reading {
	readings := map[schema.GroupVersionResource]*reading{}
	for _, w := range r.witnesses {
		if readings[w.resource] == nil {
			readings[w.resource] = r.read(ctx, w)
		}
	}
	return readings
}

// read lists a witness's resource through the version that it was written in
// while that is served, and otherwise through another.
func (r *rehearsal) read(ctx context.Context, w *witness) *reading {
	found := &reading{version: w.resource.Version}
	if w.crd != "" {
		crd, err := r.cluster.CRD(ctx, w.crd)
		if err != nil {
			if !apierrors.IsNotFound(err) {
				found.failure = err
			}
			return found
		}
		found.webhook = meta.ConversionWebhook(crd) != nil
		if kind := catalog.OfCRD(crd); !kind.Serves(found.version) && len(kind.Versions) > 0 {
			found.version = kind.Versions[0]
		}
	}
	found.failure = await(ctx, r.Timeout, func() (bool, error) {
		found.objects = map[types.UID]*unstructured.Unstructured{}
		err := r.cluster.Each(ctx, w.resource.GroupResource().WithVersion(found.version), "", func(o *unstructured.Unstructured) error {
			found.objects[o.GetUID()] = o
			return nil
		})
		return !found.webhook || !kube.WebhookDown(err), err
	})
	return found
}

// judge returns what is wrong with the witness's object, if anything is.
func (w *witness) judge(found *reading, accepted, simulatedConversion bool) (f plan.Finding, damaged bool) {
	w.reshaped = w.reshaped || found.webhook
	f = plan.Finding{Severity: plan.Error, Code: code.ObjectLost, Ref: w.ref, Origin: w.origin}
	now := found.objects[w.uid]
	switch {
	case found.failure != nil:
		f.Summary = fmt.Sprintf("it cannot be read through %s: %v", found.version, found.failure)
		return f, true
	case now == nil || now.GetDeletionTimestamp() != nil:
		f.Summary, f.Hint = "it was deleted", "Look for a hook or a controller of the bundle that deletes it, or for an owner that was deleted."
		return f, true
	}
	lost := w.lost(now)
	if len(lost) == 0 {
		return plan.Finding{}, false
	}
	f.Code, f.Details = code.FieldLost, tally.Lines(lost)
	f.Summary = fmt.Sprintf("read through %s, it has lost %s that its user wrote", found.version, tally.Of(len(lost), "value"))
	switch {
	case w.reshaped && found.version != w.resource.Version:
		f.Severity, f.Code = plan.Unchecked, code.NotCompared
		f.Summary += "; " + w.resource.Version + " is not served, and the conversion may have moved them"
	case accepted:
		f.Severity = plan.Accepted
		for _, path := range lost {
			delete(w.fields, path)
		}
	case simulatedConversion:
		f.Severity, f.Code = plan.Unchecked, code.NotCompared
		f.Summary += "; the real conversion may keep them"
	default:
		f.Hint = "Look for a conversion, a webhook, a hook or a controller of the bundle that removes or overwrites them."
	}
	return f, true
}
