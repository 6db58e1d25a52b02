package split

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/check"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// A CRD's file notes the values that it needs, so that the next run can render
// it again although the chart's own values now switch it off.
const renderedWith = "# Rendered with --set "

var renderedWithLine = regexp.MustCompile(`(?m)^` + renderedWith + `(\S+=(?:true|false))$`)

// Lifted is a chart's templated CRDs as files for its crds/.
type Lifted struct {
	// Tree is nil if a finding is an error.
	Tree Tree
	// Values, as "key=value", take those CRDs out of the templates.
	Values   []string
	Findings plan.Findings
}

// Lift renders the CRDs in the templates of the chart in a folder, and finds the
// values that switch them off by trying them.
func Lift(ctx context.Context, f *Folder, namespace string, load Loader) (Lifted, error) {
	on := sets.New[string]()
	for _, text := range f.own {
		for _, match := range renderedWithLine.FindAllSubmatch(text, -1) {
			on.Insert(string(match[1]))
		}
	}
	loadWith := func(ctx context.Context, set []string) (*bundle.Bundle, plan.Findings, error) {
		return load(ctx, slices.Concat(sets.List(on), set))
	}
	b, findings, err := loadWith(ctx, nil)
	if b == nil {
		return Lifted{Findings: findings}, err
	}
	crds := slices.DeleteFunc(slices.Clone(b.Objects), func(o bundle.Object) bool { return !isTemplatedCRD(o) })
	if len(crds) == 0 && len(f.own) == 0 {
		return Lifted{Findings: append(findings, plan.Finding{Severity: plan.Error, Code: code.NoCRDs, Origin: bundle.Origin{File: f.Path},
			Summary: "no template gives a CRD with these values", Hint: "Pass the values that switch its CRDs on"})}, nil
	}
	result := Lifted{Findings: findings}
	if len(crds) > 0 {
		crds, findings = planner.Render(&bundle.Bundle{Objects: crds}, namespace)
		if findings.Refused() {
			return Lifted{Findings: append(result.Findings, findings...)}, nil
		}
	}
	candidates, err := switchesOf(ctx, f.Path, crds)
	if err != nil {
		return result, err
	}
	switches, gone, err := search{loadWith, b}.run(ctx, candidates)
	if err != nil {
		return result, err
	}
	return result.with(b, crds, switches, gone)
}

func isTemplatedCRD(o bundle.Object) bool {
	return meta.IsCRD(o.Ref()) && o.ChartFolder == bundle.ChartTemplates
}

// with adds a file for each CRD that the switches remove from the templates, and a finding for each that they do not.
func (l Lifted) with(b *bundle.Bundle, crds []bundle.Object, switches []valueSwitch, gone sets.Set[string]) (Lifted, error) {
	var moved []bundle.Object
	for _, crd := range crds {
		f := plan.Finding{Severity: plan.Warning, Code: code.HelmCRDs, Ref: crd.Ref(), Origin: crd.Origin}
		switch {
		case !gone.Has(crd.GetName()):
			f.Summary = "stays a template, since no value was found that switches it off and nothing else"
			f.Hint = "Put it behind a value of its own, such as crd.create: Helm refuses a template's CRD that crds/ has just created"
			ofItsKind := func(o bundle.Object) bool { return o.Ref().GroupKind() == catalog.Defined(crd.Unstructured).GroupKind }
			if len(gone) == 0 || slices.ContainsFunc(b.Objects, ofItsKind) {
				f.Severity = plan.Error
			}
		case !meta.Keeps(crd):
			f.Summary = "once it is switched off, 'helm upgrade' of an existing release deletes it with all of its custom resources"
			f.Hint = check.KeepFirst
		}
		if f.Summary != "" {
			l.Findings = append(l.Findings, f)
		}
		if gone.Has(crd.GetName()) {
			moved = append(moved, bundle.Object{Unstructured: fields.Clean(crd.Unstructured), Origin: crd.Origin})
		}
	}
	if l.Findings.Refused() {
		return l, nil
	}
	l.Tree = Tree{}
	if _, err := l.Tree.add(crdFolder, moved); err != nil {
		return l, err
	}
	for _, s := range switches {
		l.Values = append(l.Values, s.setting(s.off))
	}
	for _, path := range slices.Collect(maps.Keys(l.Tree)) {
		var notes strings.Builder
		file := l.Tree[path]
		for _, s := range switches {
			if s.guards.Has(file.Object.GetName()) {
				fmt.Fprintf(&notes, "%s%s\n", renderedWith, s.setting(!s.off))
			}
		}
		file.Text = append([]byte(notes.String()), file.Text...)
		l.Tree[path] = file
	}
	return l, nil
}
