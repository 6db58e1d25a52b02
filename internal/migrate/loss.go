package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/cluster"
	"dunnage.dev/dunnage/internal/code"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/internal/tally"
	"dunnage.dev/dunnage/plan"
)

// losses finds the stored fields that a rewrite would destroy. Without a
// conversion webhook, it keeps only those that both the storage version and the
// version that it goes through have. A dry run cannot show this, since the
// others are missing from its input already.
func (m *migration) losses(ctx context.Context, total int) (plan.Findings, error) {
	if meta.Converter(m.crd) != nil || m.crd.Spec.PreserveUnknownFields {
		return nil, nil
	}
	schemas, err := structurals(m.crd)
	if err != nil {
		return nil, err
	}
	sieves := []*schema.Structural{schemas[m.storage], schemas[m.resource.Version]}
	var findings plan.Findings
	for _, version := range m.crd.Status.StoredVersions {
		stored := schemas[version]
		if stored == nil || keepsAll(sieves[0], stored) && keepsAll(sieves[1], stored) {
			continue
		}
		found, err := m.lossesOf(ctx, version, stored, sieves, total)
		if err != nil {
			return nil, err
		}
		findings = append(findings, found...)
	}
	return findings, nil
}

func (m *migration) lossesOf(ctx context.Context, version string, stored *schema.Structural, sieves []*schema.Structural, total int) (plan.Findings, error) {
	crd := meta.CRDRef(m.crd.Name)
	if !meta.Version(m.crd, version).Served {
		return plan.Findings{{
			Severity: plan.Error, Code: code.RewriteLoses, Ref: crd,
			Summary: fmt.Sprintf("version %s has fields that a rewrite drops, and it is not served, so whether any object sets them cannot be seen", version),
			Hint:    fmt.Sprintf("serve %s to have them checked and backed up, or accept their loss with no backup of them: --allow %s=%s", version, code.RewriteLoses, m.crd.Name),
		}}, nil
	}
	var lost, lostStatus tally.Objects
	err := m.cluster.Each(ctx, cluster.Resource(m.crd, version), "", func(obj *unstructured.Unstructured) error {
		if !m.needs(obj) {
			return nil
		}
		after := obj.DeepCopy()
		for _, sieve := range sieves {
			pruning.Prune(after.Object, sieve, true)
		}
		defaulting.Default(after.Object, stored) // What only a default supplied is no loss.
		fields := differences(obj, after)
		if slices.ContainsFunc(fields, func(f string) bool { return f != "status" && !strings.HasPrefix(f, "status.") }) {
			lost.Add(m.ref(obj), strings.Join(fields, ", "))
		} else if len(fields) > 0 {
			lostStatus.Add(m.ref(obj), strings.Join(fields, ", "))
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list %s through %s: %w", m.crd.Name, version, err)
	}
	return append(lost.Finding(plan.Finding{
		Severity: plan.Error, Code: code.RewriteLoses, Ref: crd,
		Summary: fmt.Sprintf("%d of %d objects set fields that only version %s has, and a rewrite would drop them", lost.Count(), total, version),
		Hint:    fmt.Sprintf("add the fields to version %s, or accept the loss, after a backup: --allow %s=%s", m.resource.Version, code.RewriteLoses, m.crd.Name),
	}), lostStatus.Finding(plan.Finding{
		Severity: plan.Warning, Code: code.RewriteLoses, Ref: crd,
		Summary: fmt.Sprintf("a rewrite drops status fields that only version %s has from %d of %d objects", version, lostStatus.Count(), total),
	})...), nil
}

func structurals(crd *meta.CRD) (map[string]*schema.Structural, error) {
	schemas := map[string]*schema.Structural{}
	for _, v := range crd.Spec.Versions {
		var props apiextensions.JSONSchemaProps
		if v.Schema == nil || v.Schema.OpenAPIV3Schema == nil {
			props.XPreserveUnknownFields = new(true)
		} else if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(v.Schema.OpenAPIV3Schema, &props, nil); err != nil {
			return nil, err
		}
		structural, err := schema.NewStructural(&props)
		if err != nil {
			return nil, fmt.Errorf("read the schema of %s, version %s: %w", crd.Name, v.Name, err)
		}
		structural.XEmbeddedResource = true // The root is pruned as one.
		schemas[v.Name] = structural
	}
	return schemas, nil
}

// keepsAll reports whether pruning with sieve is sure to keep all that stored allows.
func keepsAll(sieve, stored *schema.Structural) bool {
	if sieve == nil || stored == nil {
		return stored == nil
	}
	if stored.XPreserveUnknownFields && !sieve.XPreserveUnknownFields {
		return false
	}
	for name, field := range stored.Properties {
		kept, known := sieve.Properties[name]
		if known && !keepsAll(&kept, &field) || !known && !sieve.XPreserveUnknownFields && !isTypeMeta(name, stored) {
			return false
		}
	}
	if more := stored.AdditionalProperties; more != nil {
		return sieve.AdditionalProperties != nil && keepsAll(sieve.AdditionalProperties.Structural, more.Structural)
	}
	return keepsAll(sieve.Items, stored.Items)
}

// isTypeMeta reports whether a field is one that every resource keeps, declared or not.
func isTypeMeta(name string, parent *schema.Structural) bool {
	return parent.XEmbeddedResource && (name == "apiVersion" || name == "kind" || name == "metadata")
}
