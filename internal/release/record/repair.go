package record

import (
	"fmt"

	"dunnage.dev/dunnage/plan"
)

// RepairHint says what to do about a release whose record is damaged.
func RepairHint(release plan.Release) string {
	return fmt.Sprintf("Apply the release again to repair its record. To drop the record and leave the objects: dunnage forget %s -n %s",
		release.Name, release.Namespace)
}
