//go:build !nosandbox && unix

package dunnage_test

import (
	"context"
	"fmt"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/plan"
	"dunnage.dev/dunnage/source"
)

// This installs a CRD, its operator and two instances, applies them again, and removes them.
func Example() {
	ctx := context.Background()
	config, stop := exampleCluster() // Any *rest.Config will do.
	defer stop()
	client, err := dunnage.New(config)
	if err != nil {
		fmt.Println(err)
		return
	}

	b, findings, err := source.Load(ctx, []string{"examples/widgets"}, source.Options{})
	if err != nil || findings.Refused() {
		fmt.Println(findings, err)
		return
	}

	release := plan.Release{Namespace: "default", Name: "widgets"}
	options := dunnage.Options{
		// Confirm sees the plan before anything is written, and may decline it with an error.
		Confirm: func(_ context.Context, p *plan.Plan) error {
			for _, step := range p.Steps {
				if step.Action.Writes() && (step.Ref.Kind == "Widget" || step.Ref.Kind == "CustomResourceDefinition") {
					fmt.Println(step.Action, step.Ref)
				}
			}
			return nil
		},
	}
	// The result is never nil: beside an error, it says how far the run got.
	for range 2 {
		result, err := client.Apply(ctx, release, b, options)
		fmt.Println(result.Outcome, err)
	}
	result, err := client.Delete(ctx, release, dunnage.DeleteOptions{Options: options, CRDs: true})
	fmt.Println(result.Outcome, err, "backups:", len(result.Backups))

	// Output:
	// create CustomResourceDefinition widgets.example.com
	// create Widget widgets/back
	// create Widget widgets/front
	// done <nil>
	// unchanged <nil>
	// delete Widget widgets/back
	// delete Widget widgets/front
	// delete CustomResourceDefinition widgets.example.com
	// done <nil> backups: 1
}
