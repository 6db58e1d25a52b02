package olm

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/target"
	"dunnage.dev/dunnage/plan"
)

// dependency is an entry of metadata/dependencies.yaml, or one of properties.yaml that requires something.
type dependency struct {
	Type  string
	Value struct {
		definition
		Package string `json:"packageName"`
		Range   string `json:"versionRange"`
	}
	origin bundle.Origin
}

func readDependencies(dir folder.Path) (all []dependency, _ error) {
	for _, key := range []string{"dependencies", "properties"} {
		file := dir.Join("metadata/" + key + ".yaml")
		if !file.IsFile() {
			continue
		}
		s, err := settings(file)
		if err != nil {
			return nil, err
		}
		var entries []struct {
			Type  string `json:"type"`
			Value any    `json:"value"`
		}
		malformed := func(err error) error {
			return refusal.Explained(code.InvalidSource, file.Name, "is malformed", err.Error(), "Correct the bundle.")
		}
		if err := convert(s.Fields[key], &entries); err != nil {
			return nil, malformed(err)
		}
		for i, entry := range entries {
			kind, required := strings.CutSuffix(entry.Type, ".required")
			if key == "properties" && !required && kind != "olm.constraint" {
				continue // The entry describes what the operator provides, and may have any shape.
			}
			d := dependency{Type: kind, origin: s.Locate(fmt.Sprintf("%s[%d]", key, i))}
			if err := convert(entry.Value, &d.Value); err != nil {
				return nil, malformed(err)
			}
			all = append(all, d)
		}
	}
	return all, nil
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
		f := b.finding(code.MissingDependency, "", fmt.Sprintf("requires %s in version %s", d.groupKind(), d.Version),
			"Install what provides it first, or add that to the sources.")
		f.Origin = at
		if t.Config == nil {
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
		needed := strings.Fields(d.Type + " " + d.Value.Package + " " + d.Value.Version + d.Value.Range)
		findings = append(findings, plan.Finding{
			Severity: plan.Unchecked, Code: code.MissingDependency, Origin: d.origin, Hint: "Check that it is installed.",
			Summary: strings.TrimSpace("has a dependency that only OLM can resolve: " + strings.Join(needed, " ")),
		})
	}
	least, err := version.ParseGeneric(b.spec.MinKubeVersion)
	if err != nil {
		return findings, nil //nolint:nilerr // The bundle sets no minimum version.
	}
	text, err := t.Version(ctx)
	if have, unknown := version.ParseGeneric(text); unknown == nil && have.LessThan(least) {
		findings = append(findings, b.finding(code.KubeVersion, "spec.minKubeVersion",
			fmt.Sprintf("needs Kubernetes %s or later, and this is %s", least, text), "Choose another version of the operator."))
	}
	return findings, err
}
