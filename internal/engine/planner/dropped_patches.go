package planner

import (
	"fmt"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/release/inputs"
	"dunnage.dev/dunnage/plan"
)

// warnOfDroppedPatches tells why an upgrade undoes what a patch did, in case its flag was forgotten.
// Leaving the flag out is also the way to remove a patch, so only checkSuspiciousPrune refuses that.
func warnOfDroppedPatches(d *model.Decisions) {
	if !d.AppliesSource || !d.Record.Installed() {
		return
	}
	good := d.Record.LastGood(d.Record.Next())
	if good == nil {
		return
	}
	for _, name := range inputs.Of(d.Bundle.Sources).MissingPatches(inputs.Of(good.Sources)) {
		report(d, plan.Finding{
			Severity: plan.Warning, Code: code.PatchDropped,
			Summary: fmt.Sprintf("the last run was patched by %s, and this run is not", name), Hint: "Pass it again if its changes are to stay.",
		})
	}
}
