package load

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/form"
	"dunnage.dev/dunnage/internal/source/helm"
	"dunnage.dev/dunnage/internal/source/manifest"
	"dunnage.dev/dunnage/internal/source/project"
	"dunnage.dev/dunnage/plan"
)

// Given is a source that a tenant of the controller describes in a custom resource.
type Given struct {
	project.Source
	// Files, if set, are the source's content. The location is then only a name for them.
	Files []folder.File
	// Path picks a file or folder inside.
	Path string
	// Form, if set, is what the source is read as.
	Form *form.Form
	// Route must have a guard.
	Route fetch.Route
	// ValueTexts are a chart's values files. A later one wins.
	ValueTexts []ValueText
	// RegenerateOnce is described at helm.Settings.
	RegenerateOnce []string
	// OwnNamespace is described at olm.Settings.
	OwnNamespace bool
}

// ValueText is a chart's values in memory.
type ValueText struct {
	manifest.File
	// IsFile is set for values that are stored outside the custom resource, as in a ConfigMap, and so can go missing.
	IsFile bool
	// IsSecret is set for values from a Secret, which are hidden wherever values are shown.
	IsSecret bool
}

// Result is a bundle, with what it depends on.
type Result struct {
	// Bundle is nil if a finding is an error.
	Bundle   *bundle.Bundle
	Findings plan.Findings
	Probes   []fetch.Probe
	// Rendered is set if the bundle may depend on the cluster's APIs and on the time.
	// LookedUp is set if it also depends on live objects, which a chart has read with lookup.
	Rendered, LookedUp bool
}

// Confined loads sources that are not trusted. They cannot use this process's files or logins, cannot run a program,
// and connect only through the guards of their routes. The caller has to limit memory and time.
func Confined(ctx context.Context, sources []Given, opts Options) (Result, error) {
	opts.Chart.ResetValues = true // The custom resource declares all values, so none is carried over.
	l, err := newLoader(len(sources), opts)
	if err != nil {
		return Result{}, err
	}
	defer l.fetcher.Close()
	for _, s := range sources {
		l.fetcher.Route = s.Route
		if err := l.reportRefusal(l.addGiven(ctx, s)); err != nil {
			return Result{Findings: l.findings}, err
		}
	}
	if err := l.readCallersPatches(ctx); err != nil { // The fetcher is confined by now, so no patch can name a file.
		return Result{Findings: l.findings}, err
	}
	b, findings, err := l.finish(ctx)
	rendered := slices.ContainsFunc(l.parts, func(p *part) bool { return p.renderer.needsTarget() })
	return Result{Bundle: b, Findings: findings, Probes: l.fetcher.Probes, Rendered: rendered, LookedUp: l.target.LookedUp()}, err
}

func (l *loader) addGiven(ctx context.Context, s Given) error {
	e := entry{
		Source: s.Source, origin: bundle.Origin{File: fetch.Redact(s.Location)}, hasOwnSettings: true,
		valueTexts: s.ValueTexts, regenerateOnce: s.RegenerateOnce, ownNamespace: s.OwnNamespace,
	}
	if err := checkNamespaces(s.WatchNamespaces); err != nil {
		return e.refuse(err.Error(), "Correct it.")
	}
	p, err := l.locateGiven(ctx, s)
	if err == nil {
		p, err = l.fetcher.Expand(p)
	}
	if err != nil {
		return err
	}
	if s.Form != nil {
		return l.addForced(ctx, *s.Form, p, e)
	}
	found, p := form.Of(p)
	return l.addAs(ctx, found, p, e)
}

func (l *loader) locateGiven(ctx context.Context, s Given) (p folder.Path, err error) {
	switch {
	case s.Files != nil:
		var resolved string
		p, resolved, err = l.fetcher.FromMemory(s.Location, s.Files)
		l.local = append(l.local, bundle.Source{Location: s.Location, Resolved: resolved})
	case s.Repo != "":
		p, err = helm.Find(ctx, &l.fetcher, helm.Reference{Repo: s.Repo, Name: s.Location, Version: s.Version})
	case !fetch.IsRemote(s.Location):
		// The text is not quoted: a URL without its scheme may still have its login.
		return p, refusal.New(code.SourceForbidden, "", "a location is not a URL, and the controller reads no file of its own",
			"Give a URL, a chart with its repository, or ConfigMaps.")
	case fetch.IsOCI(s.Location) && s.Path != "" && strings.Count(s.Location, "//") == 1:
		return l.fetcher.Get(ctx, s.Location+"//"+s.Path, s.Version) // The path starts at the image's root, not at /manifests.
	default:
		p, err = l.fetcher.Get(ctx, s.Location, s.Version)
	}
	if err != nil || s.Path == "" {
		return p, err
	}
	return inside(p, strings.Trim(s.Path, "/"))
}

// inside returns a path below p. If p is the only folder of an archive, the path may also start with that folder's name.
func inside(p folder.Path, rel string) (folder.Path, error) {
	found, err := p.Resolve(rel)
	if err == nil && !found.Exists() && p.Packed {
		found, err = folder.Path{Disk: p.Root, Name: p.Name, Root: p.Root}.Resolve(rel)
	}
	if err == nil && !found.Exists() {
		err = refusal.New(code.InvalidSource, p.Name, fmt.Sprintf("has no %q", rel), "Check the path.")
	}
	return found, err
}

// addForced reads a source as the form that the tenant has chosen, whatever its files suggest.
func (l *loader) addForced(ctx context.Context, as form.Form, p folder.Path, e entry) error {
	if as == form.OLM && !p.Has(form.OLMFile) {
		return refusal.New(code.InvalidSource, p.Name, "is not an OLM bundle: it has no "+form.OLMFile, "Check the location.")
	}
	if as == form.Chart {
		p, _ = form.OnlyChart(p)
	}
	return l.addAs(ctx, as, p, e)
}
