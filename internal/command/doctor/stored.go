package doctor

import (
	"context"
	"fmt"
	"strings"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// checkStoredVersions finds the CRDs whose objects may be stored in a version other than the storage version. The server
// does not tell which objects those are.
func checkStoredVersions(e *examination) check {
	return check{conclude: func(context.Context) (findings []Finding) {
		for _, crd := range e.sortedCRDs() {
			old := strings.Join(meta.OutdatedVersions(crd), ", ")
			if old == "" || crd.DeletionTimestamp != nil {
				continue
			}
			findings = append(findings, Finding{
				Finding: plan.Finding{
					Severity: plan.Warning, Code: code.OldStoredVersion, Ref: meta.CRDRef(crd.Name),
					Summary: fmt.Sprintf("status.storedVersions still lists %s, so an upgrade that removes %[1]s will fail", old),
				},
				Repairs: []Repair{{
					Action: "Rewrite its objects in " + meta.StorageVersion(crd), Command: []string{"dunnage", "crds", "migrate", crd.Name},
				}},
			})
		}
		return findings
	}}
}
