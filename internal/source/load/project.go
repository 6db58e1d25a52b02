package load

import (
	"context"
	"fmt"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/form"
	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/internal/source/project"
	"dunnage.dev/dunnage/plan"
)

// readProject adds the sources that a dunnage.yaml names. The file has no objects of its own, and so no renderer.
func (l *loader) readProject(ctx context.Context, dir folder.Path, parent entry) (renderer, error) {
	file, depth := dir.Join(form.ProjectFileIn(dir)), parent.depth+1
	l.projectsRead++
	if depth > limit.Nesting || l.projectsRead > limit.Downloads {
		if l.findings.Refused() {
			return nil, nil // A cycle that branches would report the limit once for each branch.
		}
		return nil, limit.Exceeded(file.Name, "names itself, or is past the limit of %d such files, nested %d deep",
			limit.Downloads, limit.Nesting)
	}
	p, findings, err := project.Read(file)
	l.report(findings...)
	if p == nil {
		return nil, err
	}
	if len(p.Sources) == 0 {
		p.Sources = []project.Source{{Location: "."}}
	}
	return nil, l.addProject(ctx, p, dir, depth)
}

func (l *loader) addProject(ctx context.Context, p *project.Project, dir folder.Path, depth int) error {
	l.projects = append(l.projects, p)
	patches, err := l.readPatches(ctx, dir, p.Patches, p.Locate)
	if err != nil {
		return err
	}
	firstPart := len(l.parts)
	for i, source := range p.Sources {
		e := entry{Source: source, dir: dir, origin: p.Locate(fmt.Sprintf("sources[%d]", i)), depth: depth, hasOwnSettings: true}
		if err := checkNamespaces(source.WatchNamespaces); err != nil {
			return e.refuse(err.Error(), "Correct it.")
		}
		if err := l.reportRefusal(l.add(ctx, e)); err != nil {
			return fmt.Errorf("%s: %w", e.origin, err)
		}
	}
	l.patching.ofProjects = append(l.patching.ofProjects, projectPatches{patches, l.parts[firstPart:]})
	return nil
}

// Project loads a project that is a part of another file, as a release of a stack is. Its paths are relative to dir.
// It acts as the user, and does not change p.
func Project(ctx context.Context, p *project.Project, dir folder.Path, opts Options) (*bundle.Bundle, plan.Findings, error) {
	l, err := newLoader(len(p.Sources), opts)
	if err != nil {
		return nil, nil, err
	}
	defer l.fetcher.Close()
	l.declaresAllValues = true
	if err := l.reportRefusal(l.addProject(ctx, p, dir, 0)); err != nil {
		return nil, l.findings, err
	}
	return l.finish(ctx)
}
