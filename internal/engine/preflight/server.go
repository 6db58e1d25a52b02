package preflight

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/plan"
)

const (
	// oldestSupported is the oldest Kubernetes that the lifecycle tests run on.
	oldestSupported = "1.29"
	// oldestUsable is the first that refuses an unknown field on request. An older one silently drops the field.
	oldestUsable = "1.25"
)

// serverAge reports a server that is too old. It reports nothing if the version cannot be parsed.
func serverAge(gitVersion string) plan.Findings {
	have, err := version.ParseGeneric(gitVersion)
	if err != nil || have.Major() == 0 || have.AtLeast(version.MustParseGeneric(oldestSupported)) {
		return nil
	}
	f := plan.Finding{Severity: plan.Warning, Code: code.KubeVersion,
		Summary: fmt.Sprintf("the cluster runs Kubernetes %s, and Dunnage supports %s and later", gitVersion, oldestSupported),
		Hint:    "Upgrade the cluster. Until then, a check may pass what this server refuses"}
	if have.LessThan(version.MustParseGeneric(oldestUsable)) {
		f.Severity = plan.Error
		f.Hint = "Upgrade the cluster. Before " + oldestUsable + ", a server silently drops fields that it does not know"
	}
	return plan.Findings{f}
}
