package load

import (
	"cmp"
	"context"
	"fmt"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/form"
	"dunnage.dev/dunnage/internal/source/helm"
	"dunnage.dev/dunnage/internal/source/kustomize"
	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/internal/source/manifest"
	"dunnage.dev/dunnage/internal/source/olm"
	"dunnage.dev/dunnage/internal/source/project"
	"dunnage.dev/dunnage/plan"
)

// addAs reads what lies at p as a source of one form.
func (l *loader) addAs(ctx context.Context, found form.Form, p folder.Path, e entry) error {
	forChart := e.ForChart() || len(e.valueTexts) > 0
	if e.described && (forChart && found != form.Chart || len(e.WatchNamespaces) > 0 && found != form.OLM) {
		return e.refuse(p.Name+" does not take these settings", "watchNamespaces is for an OLM bundle, and the others are for a chart.")
	}
	e.route = l.fetcher.Route
	var files []manifest.File
	var err error
	switch {
	case found == form.Project:
		return l.addProject(ctx, p, e.depth+1)
	case found == form.Chart:
		chart, err := helm.Load(ctx, p, &l.fetcher)
		if err == nil {
			l.parts = append(l.parts, &part{name: p.Name, entry: e, chart: chart, key: provenance.ChartKey + cmp.Or(e.ReleaseName, chart.Name)})
		}
		return err
	case found == form.OLM:
		operator, findings, err := olm.Load(ctx, p)
		if l.findings = append(l.findings, findings...); operator != nil && err == nil {
			l.parts = append(l.parts, &part{name: p.Name, entry: e, operator: operator, key: "olm/" + operator.Package})
		}
		return err
	case found == form.Kustomization:
		var warnings plan.Findings
		files, warnings, err = kustomize.Build(ctx, p, &l.fetcher)
		l.findings = append(l.findings, warnings...)
	case p.IsDir():
		files, err = folder.Manifests(ctx, p, form.ProjectFile)
	default:
		files = []manifest.File{{Name: p.Name}}
		files[0].Data, err = p.Read()
	}
	if err != nil {
		return err
	}
	return l.addPlain(ctx, p.Name, files)
}

func (l *loader) addPlain(ctx context.Context, name string, files []manifest.File) (err error) {
	p := &part{name: name, files: haveContent(files)}
	p.out.Objects, p.findings, err = manifest.Parse(ctx, files)
	l.parts = append(l.parts, p)
	return err
}

func (l *loader) addProject(ctx context.Context, dir folder.Path, depth int) error {
	file := dir.Join(form.ProjectFile)
	if l.projectsRead++; depth > limit.Nesting || l.projectsRead > limit.Downloads {
		if l.findings.Refused() {
			return nil // Once is enough, where a cycle branches.
		}
		return limit.Exceeded(file.Name, "names itself, or is past the limit of %d such files, nested %d deep", limit.Downloads, limit.Nesting)
	}
	p, findings, err := project.Read(file)
	if l.findings = append(l.findings, findings...); p == nil {
		return err
	}
	l.projects = append(l.projects, p)
	if len(p.Sources) == 0 {
		p.Sources = []project.Source{{Location: "."}}
	}
	for i, s := range p.Sources {
		e := entry{Source: s, dir: dir, origin: p.Locate(fmt.Sprintf("sources[%d]", i)), depth: depth, described: true}
		if err := checkNamespaces(s.WatchNamespaces); err != nil {
			return e.refuse(err.Error(), "Correct it.")
		}
		if err := l.keep(l.add(ctx, e)); err != nil {
			return fmt.Errorf("%s: %w", e.origin, err)
		}
	}
	return nil
}

func (e entry) refuse(summary, hint string) error {
	refused := refusal.New(code.InvalidSource, "", summary, hint)
	refused.Finding.Origin = e.origin
	return refused
}
