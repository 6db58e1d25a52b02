package stackfile

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/fileio"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/manifest"
	"dunnage.dev/dunnage/plan"
)

// helmfile is one document of the output of "helmfile build". A helmfile that includes others gives several.
type helmfile struct {
	builtFile
	at       place
	defaults helmSettings
	// source is the file that was built. The document's paths are relative to its folder.
	source       string
	repositories []fetch.Repository
	// originals is filled on first use. See original.
	originals map[string][]string
}

func isBuiltHelmfile(d manifest.Settings) bool {
	_, hasValues := d.Fields["renderedvalues"]
	_, hasPath := d.Fields["filepath"]
	return hasValues || hasPath
}

// isUnbuiltHelmfile also goes by the text, since a helmfile with templates is not YAML.
func isUnbuiltHelmfile(file manifest.File, documents []manifest.Settings) bool {
	if slices.ContainsFunc(documents, isBuiltHelmfile) || slices.ContainsFunc(documents, hasReleaseWithSources) {
		return false
	}
	has := func(pattern string) bool { return regexp.MustCompile("(?m)" + pattern).Match(fileio.Text(file.Data)) }
	hasHelmfileName := strings.Contains(filepath.Base(file.Name), "helmfile") || isTemplate(file.Name)
	isBrokenStackFile := len(documents) == 0 && !hasHelmfileName && has(`^[^#\n]*\bsources"?:`)
	isBrokenOutput := has(`^(filepath|renderedvalues):`)
	return has(`^(helmfiles|helmDefaults|repositories|bases):|^[^#\n]*\bchart"?:`) && !isBrokenStackFile && !isBrokenOutput
}

func hasReleaseWithSources(d manifest.Settings) bool {
	releases, _ := d.Fields["releases"].([]any)
	return slices.ContainsFunc(releases, func(release any) bool {
		fields, _ := release.(map[string]any)
		return fields["sources"] != nil
	})
}

func (r *reader) refuseUnbuilt(location string) {
	command := "helmfile build --embed-values"
	if location != "-" {
		command = "helmfile --file " + location + " build --embed-values"
	}
	r.refuse(r.whole(), "is a helmfile that has not been built",
		"Pipe the output of '"+command+"' into this command, with - as the file. In a stack file, a release has sources and no chart.")
}

func (r *reader) readHelmfiles(documents []manifest.Settings) {
	files := make([]*helmfile, len(documents))
	for i, source := range r.sourcesOf(documents) {
		h := &helmfile{at: place{locate: documents[i].Locate}, source: source}
		if !isBuiltHelmfile(documents[i]) {
			r.refuse(h.at, "is not a document that 'helmfile build' wrote", "Remove it.")
		} else {
			r.decodeBuilt(documents[i].Fields, &h.builtFile, h.at)
			r.decodeBuilt(h.HelmDefaults, &h.defaults, h.at.key("helmDefaults"))
			h.repositories = r.repositoriesOf(h)
		}
		files[i] = h
	}
	// The stack is the same whether it comes through a pipe or a file. The helmfile that includes the others is the last.
	r.file.File, r.file.dir = filepath.Base(cmp.Or(files[len(files)-1].FilePath, r.file.File)), folder.Local(".")
	environments := map[string]map[string]any{}
	for _, h := range files {
		maps.Copy(environments, h.Environments)
		r.file.DefaultNamespaces = append(r.file.DefaultNamespaces, cmp.Or(h.Namespace, r.opts.Namespace))
	}
	r.checkEnvironment(slices.Sorted(maps.Keys(environments)), files[len(files)-1].at.key("environments"))
	for _, h := range files {
		for _, other := range files { // Helm has one list of repositories, so each helmfile can use those of the others.
			if other != h {
				h.repositories = slices.Concat(h.repositories, other.repositories[:len(other.Repositories)])
			}
		}
		for i, fields := range h.Releases {
			r.readBuiltRelease(h, fields, h.at.key("releases").item(i))
		}
	}
	r.dropDisabledTwins()
	if len(r.file.entries) == 0 {
		r.refuse(r.whole(), "has no releases", "Check helmfile's environment and selectors.")
	}
}

// sourcesOf returns the helmfile from which each document was built, which helmfile names in a comment above it. If the last
// one's folder is not there, as when the output was built on another machine, the folder of the output takes its place.
func (r *reader) sourcesOf(documents []manifest.Settings) []string {
	lines := regexp.MustCompile(`\r\n?|\n`).Split(string(fileio.Text(r.input.Data)), -1)
	sources := make([]string, len(documents))
	from := 0
	for i, d := range documents {
		start := min(max(d.Locate("").Line, from), len(lines))
		for _, line := range lines[from:start] {
			if source, ok := strings.CutPrefix(line, "#  Source: "); ok {
				sources[i] = strings.TrimSpace(source)
			}
		}
		from = start
	}
	root := filepath.Dir(sources[len(sources)-1])
	for i, source := range sources {
		belowRoot, err := filepath.Rel(root, source)
		if source == "" {
			sources[i] = r.file.dir.Join("helmfile.yaml").Disk
		} else if err == nil && !folder.Local(root).IsDir() {
			sources[i] = r.file.dir.Join(belowRoot).Disk
		}
	}
	return sources
}

// path returns a path of the helmfile as one that is relative to the working directory.
func (h *helmfile) path(name string) string {
	if name == "" || filepath.IsAbs(name) {
		return name
	}
	joined := filepath.Join(filepath.Dir(h.source), name)
	if workDir, err := os.Getwd(); err == nil {
		// ".." is resolved by the system, which leaves a folder by its real parent and not by a link to it.
		relative, err := filepath.Rel(workDir, joined)
		if err == nil && isSameFile(relative, joined) {
			return relative
		}
	}
	return joined
}

func isSameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

func (r *reader) readBuiltRelease(h *helmfile, fields map[string]any, at place) {
	c := &conversion{file: h, at: at}
	c.decodeBuilt(fields, &c.builtRelease, at)
	c.inherit(h.defaults)
	e := &entry{Name: c.Name, Namespace: cmp.Or(h.Namespace, c.Namespace), Labels: map[string]string{}}
	e.inDefaultNamespace = h.Namespace != ""
	maps.Copy(e.Labels, h.CommonLabels)
	maps.Copy(e.Labels, c.Labels)
	delete(e.Labels, "name") // Every release has these two, and helmfile's namespace is empty where ours is the default.
	delete(e.Labels, "namespace")
	for _, need := range c.Needs {
		e.Needs = append(e.Needs, r.helmfileNeed(need, cmp.Or(e.Namespace, r.opts.Namespace)))
	}
	if c.Timeout > 0 {
		e.Timeout = fmt.Sprintf("%ds", c.Timeout)
	}
	if !isTrue(c.Wait) && !isTrue(c.Atomic) && !isTrue(c.RollbackOnFailure) {
		e.Wait = new(false)
	}
	r.addEntry(e, at)
	c.convert(e)
	if r.meetsCondition(h, c.Condition, at.key("condition")) && !isFalse(c.Installed) {
		r.findings = append(r.findings, c.findings...)
		r.noteContext(h, c.builtRelease, at)
		return
	}
	// What is wrong with a release that is not installed changes nothing.
	e.Enabled, e.Needs = new(false), nil
	if c.findings.Refused() {
		e.Sources, e.Patches = nil, nil
	}
}

// inherit fills in what a release leaves to helmDefaults. The context has more steps, which are in noteContext.
func (s *helmSettings) inherit(defaults helmSettings) {
	s.Wait, s.Atomic = cmp.Or(s.Wait, defaults.Wait), cmp.Or(s.Atomic, defaults.Atomic)
	s.RollbackOnFailure, s.Devel = cmp.Or(s.RollbackOnFailure, defaults.RollbackOnFailure), cmp.Or(s.Devel, defaults.Devel)
	s.Timeout, s.Cascade = cmp.Or(s.Timeout, defaults.Timeout), cmp.Or(s.Cascade, defaults.Cascade)
	s.PlainHTTP = s.PlainHTTP || defaults.PlainHTTP
	s.InsecureSkipTLSVerify = s.InsecureSkipTLSVerify || defaults.InsecureSkipTLSVerify
}

// helmfileNeed turns [[CONTEXT/]NAMESPACE/]NAME into NAMESPACE/NAME.
func (r *reader) helmfileNeed(need, namespace string) string {
	parts := strings.Split(need, "/")
	if len(parts) > 1 {
		namespace = cmp.Or(parts[len(parts)-2], r.opts.Namespace)
	}
	return namespace + "/" + parts[len(parts)-1]
}

// meetsCondition evaluates a condition such as "monitoring.enabled" in the values of the helmfile's environment.
func (r *reader) meetsCondition(h *helmfile, condition string, at place) bool {
	switch strings.ToLower(condition) {
	case "", "true":
		return true
	case "false":
		return false
	}
	keys := strings.Split(condition, ".")
	parent, _, _ := unstructured.NestedFieldNoCopy(h.RenderedValues, keys[:len(keys)-1]...)
	values, isMap := parent.(map[string]any)
	if !isMap || keys[len(keys)-1] != "enabled" {
		r.refuse(at, fmt.Sprintf("the condition %q is not a key \"enabled\" of the environment's values", condition), "Correct the helmfile.")
	}
	return values["enabled"] == true
}

// noteContext confines the stack to the context on which helmfile would install a release.
func (r *reader) noteContext(h *helmfile, release builtRelease, at place) {
	context, at := cmp.Or(h.KubeContext, release.KubeContext), at.key("kubeContext")
	if context == "" {
		context, at = r.environmentContext(h)
	}
	if context == "" {
		context, at = h.defaults.KubeContext, h.at.key("helmDefaults.kubeContext")
	}
	switch {
	case context == "" || context == r.file.Context:
	case r.file.Context == "":
		r.file.Context, r.file.ContextOrigin = context, at.origin()
	default:
		r.refuse(at, fmt.Sprintf("the kubeContext is %q here and %q on line %d, and a stack runs on one cluster",
			context, r.file.Context, r.file.ContextOrigin.Line), "Build each cluster's releases alone, with helmfile's --selector.")
	}
}

// environmentContext returns the context of the helmfile's environment. The output does not say which one it was built for,
// and a guess could put production's values on another cluster.
func (r *reader) environmentContext(h *helmfile) (string, place) {
	contextOf := func(name string) string {
		context, _ := h.Environments[name]["kubeContext"].(string)
		return context
	}
	chosen := cmp.Or(r.opts.Environment, defaultEnvironment)
	for name := range h.Environments {
		if r.opts.Environment == "" && contextOf(name) != contextOf(chosen) {
			r.refuse(h.at.key("environments"), "the environments differ in their kubeContext, and the output does not say which was built",
				"Name the environment here too, as for helmfile. If helmfile was given none, that is \"default\".")
			return "", h.at
		}
	}
	return contextOf(chosen), h.at.key("environments").key(chosen).key("kubeContext")
}

// dropDisabledTwins serves a helmfile that has a release twice, with conditions that pick one.
func (r *reader) dropDisabledTwins() {
	kept := map[plan.Release]*entry{}
	for _, e := range r.file.entries {
		if kept[e.id()] == nil || e.isEnabled() {
			kept[e.id()] = e
		}
	}
	r.file.entries = slices.DeleteFunc(r.file.entries, func(e *entry) bool { return !e.isEnabled() && kept[e.id()] != e })
}
