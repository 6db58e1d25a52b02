package report

import (
	"fmt"
	"strings"

	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/plan"
)

// MigrationPlan is what the dry run of a migration found.
type MigrationPlan struct {
	Cluster  Cluster            `json:"cluster"`
	CRDs     []plan.MigratedCRD `json:"crds"`
	Findings plan.Findings      `json:"findings,omitempty"`
}

func (d MigrationPlan) print(p *page) {
	p.title("Migrate stored objects", d.Cluster)
	p.gap()
	if len(d.CRDs) == 0 {
		p.line(plain.of("Every CRD stores only its storage version already."))
	}
	for _, crd := range d.CRDs {
		if len(crd.From) == 0 {
			p.line(plain.of("  CustomResourceDefinition "+crd.Name), faint.of("   stores only "+crd.Storage+" already"))
			continue
		}
		p.line(yellow.of("~ "), plain.of("CustomResourceDefinition "+crd.Name))
		if crd.Objects > 0 {
			objects := tally.Of(crd.Objects, "object")
			p.prose(indent, plain.of(fmt.Sprintf("%s%s will be rewritten in %s, after a backup", indent, objects, crd.Storage)))
		}
		p.prose(indent, plain.of(indent+"storedVersions will lose "+strings.Join(crd.From, ", ")))
	}
	p.findings(d.Findings)
}

// Migration is how a migration ended. Its text leaves out the plan, and Error, which is printed as a Failure.
type Migration struct {
	MigrationPlan
	Error string `json:"error,omitempty"`
}

func (d Migration) print(p *page) {
	for _, crd := range d.CRDs {
		if crd.Migrated {
			p.gap()
			objects := tally.Of(crd.Objects, "object")
			p.line(green.strong().of(fmt.Sprintf("Migrated %s: %s rewritten, and only %s is stored.", crd.Name, objects, crd.Storage)))
		}
		p.madeBackup(crd.Backup)
	}
}
