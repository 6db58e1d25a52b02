// Package split writes a bundle as files that other installers can take in two
// steps: the CRDs, and then the rest.
package split

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/check"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/printable"
	"dunnage.dev/dunnage/plan"
)

const (
	crdFolder      = "crds"
	manifestFolder = "manifests"
	// maxStem leaves room for a suffix within the 255 bytes of a file's name.
	maxStem = 200
)

// Options say what to write.
type Options struct {
	// Namespace is that of objects that name none. It is written into them only with WriteNamespace.
	Namespace      string
	WriteNamespace bool
	NoHooks        bool
	// Name is what the Flux Kustomizations and the chart are named after.
	Name string
	// ChartVersion, if set, adds a chart of the CRDs.
	ChartVersion string
	// Flux, if set, adds Flux's Kustomizations.
	Flux *Flux
}

// Tree has files by their paths, with forward slashes, below one folder.
type Tree map[string]File

// File is the content of a file, without the line that marks it as generated.
type File struct {
	Text []byte
	// Object is the object in the file, if that came from the bundle.
	Object bundle.Object
}

// Loader loads the source with further "key=value" settings for its chart, which win over the user's.
type Loader func(ctx context.Context, set []string) (*bundle.Bundle, plan.Findings, error)

// Build returns the files for a source. They are not to be written if a finding is an error.
func Build(ctx context.Context, load Loader, opts Options) (Tree, plan.Findings, error) {
	b, loading, err := load(ctx, nil)
	if b == nil {
		return nil, loading, err
	}
	tree, findings, err := layout(b, opts)
	findings = append(loading, findings...)
	// Only a source that may generate random values has a memo. Such a source is loaded again, to see whether it does.
	if err != nil || findings.Refused() || b.Memo == nil {
		return tree, findings, err
	}
	b, loading, err = load(ctx, nil)
	if b == nil {
		return nil, loading, err
	}
	again, _, err := layout(b, opts)
	return tree, append(findings, unrepeatable(tree, again)...), err
}

func layout(b *bundle.Bundle, opts Options) (Tree, plan.Findings, error) {
	_, findings := planner.Render(b, opts.Namespace)
	if findings.Refused() {
		return nil, findings, nil
	}
	toWrite, hooks := withoutHooks(check.Resolve(b, opts.Namespace).Items, opts.NoHooks)
	var crds, others []bundle.Object
	for _, desired := range toWrite {
		if o := written(desired, opts.WriteNamespace); meta.IsCRD(o.Ref()) {
			crds = append(crds, o)
		} else {
			others = append(others, o)
		}
	}
	tree := Tree{}
	for folder, objects := range map[string][]bundle.Object{crdFolder: crds, manifestFolder: others} {
		names, err := tree.add(folder, objects)
		if err != nil {
			return nil, nil, err
		}
		tree[folder+"/kustomization.yaml"] = kustomization(names)
	}
	var err error
	if opts.ChartVersion != "" {
		err = tree.addChart(crds, opts)
	}
	if opts.Flux != nil {
		tree[fluxFile] = opts.Flux.file(opts.Name)
	}
	return tree, slices.Concat(findings, hooks, secrets(others)), err
}

// written returns an object as the bundle gave it, without what only a server sets.
func written(desired *model.DesiredObject, withNamespace bool) bundle.Object {
	o := bundle.Object{Unstructured: fields.Clean(desired.Given), Origin: desired.Origin}
	if withNamespace || desired.GetNamespace() == "" {
		o.SetNamespace(desired.GetNamespace())
	}
	if desired.Generated { // Neither kustomize nor kubectl apply takes a generateName.
		o.SetName(desired.GetName())
		o.SetGenerateName("")
	}
	return o
}

// add gives each object a file in a folder, and returns their names.
func (t Tree) add(folder string, objects []bundle.Object) ([]string, error) {
	taken := map[string]int{}
	for _, o := range objects {
		taken[stem(o.Ref())]++
	}
	names := make([]string, len(objects))
	for i, o := range objects {
		names[i] = stem(o.Ref())
		if taken[names[i]] > 1 {
			names[i] += fmt.Sprintf("_%.4x", sha256.Sum256(fmt.Appendf(nil, "%s %s", o.Ref().Group, o.Ref())))
		}
		names[i] += ".yaml"
		var text bytes.Buffer
		if err := printable.YAML(&text, []bundle.Object{o}); err != nil {
			return nil, fmt.Errorf("write %s: %w", o.Ref(), err)
		}
		t[folder+"/"+names[i]] = File{bytes.TrimPrefix(text.Bytes(), []byte("---\n")), o}
	}
	slices.Sort(names)
	return names, nil
}

var unportable = regexp.MustCompile(`[^a-z0-9._-]`)

// stem returns a file name, without an extension, that is valid on every file system. Two objects may get the same one.
func stem(ref bundle.Ref) string {
	parts := slices.DeleteFunc([]string{ref.Kind, ref.Namespace, ref.Name}, func(part string) bool { return part == "" })
	if meta.IsCRD(ref) {
		parts = []string{ref.Name}
	}
	name := unportable.ReplaceAllString(strings.ToLower(strings.Join(parts, "_")), "-")
	return name[:min(len(name), maxStem)]
}

func kustomization(names []string) File {
	resources := " []"
	if len(names) > 0 {
		resources = "\n- " + strings.Join(names, "\n- ")
	}
	return File{Text: []byte("apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources:" + resources + "\n")}
}

func secrets(objects []bundle.Object) (findings plan.Findings) {
	for _, o := range objects {
		data, _ := o.Object["data"].(map[string]any)
		text, _ := o.Object["stringData"].(map[string]any)
		if meta.IsSecret(o.Ref()) && len(data)+len(text) > 0 {
			findings = append(findings, plan.Finding{Severity: plan.Warning, Code: code.SecretWritten, Ref: o.Ref(), Origin: o.Origin,
				Summary: "its values are written in the clear", Hint: "Before the folder is committed, check that they are no secret"})
		}
	}
	return findings
}

// unrepeatable reports the objects that differ between the files of two loads of one source.
func unrepeatable(first, second Tree) (findings plan.Findings) {
	reported := map[bundle.Ref]bool{}
	for _, path := range slices.Sorted(maps.Keys(first)) {
		o, again := first[path].Object, second[path].Object
		if o.Unstructured == nil || bytes.Equal(first[path].Text, second[path].Text) || reported[o.Ref()] {
			continue
		}
		reported[o.Ref()] = true
		f := plan.Finding{Severity: plan.Error, Code: code.NotRepeatable, Ref: o.Ref(), Origin: o.Origin,
			Summary: "comes out differently each time, as a generated password or certificate does",
			Hint:    "Set a value that fixes it or leaves it out. For an OLM bundle's certificates, add cert-manager to the sources"}
		if again.Unstructured == nil {
			f.Details = []string{"metadata.name"}
		} else {
			for _, change := range fields.Diff(o.Unstructured, again.Unstructured) {
				f.Details = append(f.Details, change.Field)
			}
		}
		findings = append(findings, f)
	}
	return findings
}
