package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

// heavyWidth bounds the work that keeps much in memory: a compiled schema with a page of whole objects, or a Helm release.
const heavyWidth = 4

// examineEach calls examine for a few items at a time, and returns the findings in the items' order.
func examineEach[T any](items []T, examine func(T) []Finding) []Finding {
	found := make([][]Finding, len(items))
	var group errgroup.Group
	group.SetLimit(heavyWidth)
	for i, item := range items {
		group.Go(func() error {
			found[i] = examine(item)
			return nil
		})
	}
	_ = group.Wait() // No call fails.
	return slices.Concat(found...)
}

// checkValidity finds the stored custom resources that their CRD would now reject.
func checkValidity(e *examination) check {
	return check{conclude: func(ctx context.Context) []Finding {
		crds := slices.DeleteFunc(e.sortedCRDs(), func(crd *meta.CRD) bool {
			// If a CRD has only ever had one schema, then the server has checked each object against that.
			hasOneSchema := crd.Generation == 1 && len(crd.Spec.Versions) == 1
			return hasOneSchema || crd.DeletionTimestamp != nil || e.counts[catalog.OfCRD(crd).GroupKind] == 0
		})
		return examineEach(crds, func(crd *meta.CRD) []Finding {
			findings, err := e.validate(ctx, crd.Name)
			if err != nil {
				return []Finding{unchecked(meta.CRDRef(crd.Name), "whether its objects are valid", err)}
			}
			return findings
		})
	}}
}

func (e *examination) validate(ctx context.Context, name string) ([]Finding, error) {
	crd, err := e.cluster.CRD(ctx, name)
	if err != nil {
		return nil, err
	}
	validator, total := crdschema.NewValidator(crd), 0
	var invalid tally.Objects
	err = e.cluster.Each(ctx, catalog.OfCRD(crd).Resource(), "", func(object *unstructured.Unstructured) error {
		total++
		problems, err := validator.Faults(ctx, object)
		if len(problems) > 0 {
			var lines []string
			for _, problem := range problems {
				lines = append(lines, problem.String())
			}
			// A CEL rule's messageExpression may quote any field, such as the password that it finds too short.
			invalid.Add(bundle.Object{Unstructured: object}.Ref(), redact.About(object).Text(strings.Join(lines, "; ")))
		}
		return err
	})
	if err != nil || invalid.Count() == 0 {
		return nil, err
	}
	f := invalid.Finding(plan.Finding{
		Severity: plan.Warning, Code: code.InvalidObjects, Ref: meta.CRDRef(name),
		Summary: fmt.Sprintf("its schema rejects %d of %s, so such an object cannot be created again, and a change to it may be refused",
			invalid.Count(), tally.Of(total, "stored object")),
	})[0]
	return []Finding{{Finding: f, Repairs: []Repair{editCommand(name, f)}}}, nil
}

// editCommand opens the first of the affected objects in an editor. One command of kubectl reaches only one namespace.
func editCommand(crd string, f plan.Finding) Repair {
	namespace := f.Affected[0].Namespace
	repair, named := Repair{Action: "Correct them", Command: []string{"kubectl", "edit", crd}}, 0
	for _, ref := range f.Affected {
		if ref.Namespace == namespace {
			repair.Command, named = append(repair.Command, ref.Name), named+1
		}
	}
	if namespace != "" {
		repair.Command = append(repair.Command, "--namespace="+namespace)
	}
	if named < f.Count {
		repair.Action = fmt.Sprintf("Correct the first %d, and run doctor again for the next", named)
	}
	return repair
}
