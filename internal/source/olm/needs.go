package olm

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/code"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/refusal"
	"dunnage.dev/dunnage/internal/source/target"
	"dunnage.dev/dunnage/plan"
)

// dependency is an entry of metadata/dependencies.yaml.
type dependency struct {
	Type  string `json:"type"`
	Value struct {
		definition
		Package string `json:"packageName"`
	} `json:"value"`
	origin bundle.Origin
}

func readDependencies(file folder.Path) ([]dependency, error) {
	if !file.IsFile() {
		return nil, nil
	}
	s, err := settings(file)
	if err != nil {
		return nil, err
	}
	var dependencies []dependency
	if err := convert(s.Fields["dependencies"], &dependencies); err != nil {
		return nil, refusal.Explained(code.InvalidSource, file.Name, "is malformed", err.Error(), "Correct the bundle.")
	}
	for i := range dependencies {
		dependencies[i].origin = s.Locate(fmt.Sprintf("dependencies[%d]", i))
	}
	return dependencies, nil
}

func (d definition) groupKind() schema.GroupKind {
	if d.Group == "" {
		_, d.Group, _ = strings.Cut(d.Name, ".")
	}
	return schema.GroupKind{Group: d.Group, Kind: d.Kind}
}

// needs reports what the operator requires and neither the cluster nor the bundle has.
func (b *Bundle) needs(ctx context.Context, t *target.Target, apis target.APIs) (plan.Findings, error) {
	var findings plan.Findings
	require := func(d definition, at bundle.Origin) {
		if apis.Has(d.groupKind().Group + "/" + d.Version + "/" + d.Kind) {
			return
		}
		f := b.finding(code.MissingDependency, "", fmt.Sprintf("requires %s in version %s", d.groupKind(), d.Version), "Install what provides it first, or add that to the sources.")
		if f.Origin = at; t.Config == nil {
			f.Severity = plan.Unchecked
		} else {
			f.Summary += ", which neither the cluster nor the bundle has"
		}
		findings = append(findings, f)
	}
	for i, d := range b.spec.CRDs.Required {
		require(d, b.csv.OriginOf(fmt.Sprintf("spec.customresourcedefinitions.required[%d]", i)))
	}
	for i, d := range b.spec.APIServices.Required {
		require(d, b.csv.OriginOf(fmt.Sprintf("spec.apiservicedefinitions.required[%d]", i)))
	}
	for _, d := range b.dependencies {
		if d.Type == "olm.gvk" {
			require(d.Value.definition, d.origin)
			continue
		}
		findings = append(findings, plan.Finding{
			Severity: plan.Unchecked, Code: code.MissingDependency, Origin: d.origin, Hint: "Check that it is installed.",
			Summary: strings.Join(strings.Fields("has a dependency that only OLM can resolve: "+d.Type+" "+d.Value.Package+" "+d.Value.Version), " "),
		})
	}
	least, err := version.ParseGeneric(b.spec.MinKubeVersion)
	if err != nil {
		return findings, nil //nolint:nilerr // It sets no minimum.
	}
	text, err := t.Version(ctx)
	if have, unknown := version.ParseGeneric(text); unknown == nil && have.LessThan(least) {
		findings = append(findings, b.finding(code.KubeVersion, "spec.minKubeVersion",
			fmt.Sprintf("needs Kubernetes %s or later, and this is %s", least, text), "Choose another version of the operator."))
	}
	return findings, err
}
