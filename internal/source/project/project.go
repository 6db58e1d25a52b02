// Package project reads dunnage.yaml, which lists sources, and has rules that would otherwise be annotations on their objects.
package project

import (
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/manifest"
	"dunnage.dev/dunnage/internal/source/patch"
	"dunnage.dev/dunnage/plan"
)

const formatHint = "docs/reference/sources.md has the format."

// pathPattern is a field's path: keys after dots or in brackets.
const pathPattern = `^\.?[^/, .\[\]]+(\.[^, .\[\]]+|\[[^, \[\]]+\])*$`

// Project is a dunnage.yaml.
type Project struct {
	// Sources is empty if the folder itself is the source.
	Sources      []Source    `json:"sources,omitempty"`
	RuntimeKinds []Kind      `json:"runtimeKinds,omitempty"`
	Readiness    []Readiness `json:"readiness,omitempty"`
	IgnoreFields []Ignore    `json:"ignoreFields,omitempty"`
	// Patches apply, in order, to the objects of Sources.
	Patches []patch.Spec `json:"patches,omitempty"`

	// Locate returns the place of a field.
	Locate func(field string) bundle.Origin `json:"-"`
}

// Source is a location with its settings. In the file it may be written as just the location.
type Source struct {
	Location string `json:"location"`
	// These are for a chart.
	Repo        string         `json:"repo,omitempty"`
	Version     string         `json:"version,omitempty"`
	ReleaseName string         `json:"releaseName,omitempty"`
	ValueFiles  []string       `json:"valueFiles,omitempty"`
	Values      map[string]any `json:"values,omitempty"`
	// Set and SetString are as Helm's flags of those names.
	Set       []string `json:"set,omitempty"`
	SetString []string `json:"setString,omitempty"`
	// Namespace is for a kustomization, and replaces its own. NamespaceIsOptional is set if the source may turn out
	// to be of another form, as a helmfile's folder in git may.
	Namespace           string `json:"namespace,omitempty"`
	NamespaceIsOptional bool   `json:"-"`
	// This is for an OLM bundle.
	WatchNamespaces []string `json:"watchNamespaces,omitempty"`

	// Overlays are further values, such as those of a stack's environment. Each wins over all that comes before it.
	Overlays []Overlay `json:"-"`
}

// Overlay is one layer of a chart's values. Its parts are merged in the order of its fields.
type Overlay struct {
	ValueFiles     []string
	Values         map[string]any
	Set, SetString []string
	// Name is set if Values are the content of a file, so that the next run can notice if that is missing or empty.
	Name string
}

// Layers returns all the values of a source, the weakest first.
func (s Source) Layers() []Overlay {
	own := Overlay{ValueFiles: s.ValueFiles, Values: s.Values, Set: s.Set, SetString: s.SetString}
	return append([]Overlay{own}, s.Overlays...)
}

// ForChart reports whether the source has a setting that only a chart takes.
func (s Source) ForChart() bool {
	values := len(s.ValueFiles) + len(s.Values) + len(s.Set) + len(s.SetString) + len(s.Overlays)
	return s.Repo != "" || s.Version != "" || s.ReleaseName != "" || values > 0
}

// Kind is a kind that a controller registers once it runs.
type Kind struct {
	Group string `json:"group"`
	Kind  string `json:"kind"`
	// Optional is set if the controller registers it only with some settings.
	Optional bool `json:"optional,omitempty"`
}

// Kinds returns the kinds that are registered at run time.
func (p *Project) Kinds() []schema.GroupKind { return p.kinds(true) }

// RequiredKinds returns the runtime kinds that are not optional.
func (p *Project) RequiredKinds() []schema.GroupKind { return p.kinds(false) }

func (p *Project) kinds(optionalToo bool) (kinds []schema.GroupKind) {
	for _, k := range p.RuntimeKinds {
		if optionalToo || !k.Optional {
			kinds = append(kinds, schema.GroupKind{Group: k.Group, Kind: k.Kind})
		}
	}
	return kinds
}

// Read reads the file. The project is nil if a finding is an error.
func Read(file folder.Path) (*Project, plan.Findings, error) {
	data, err := file.Read()
	if err != nil {
		return nil, nil, err
	}
	documents, findings := manifest.ParseSettings(manifest.File{Name: file.Name, Data: data})
	p := &Project{Locate: func(string) bundle.Origin { return bundle.Origin{File: file.Name} }}
	fault := func(field, format string, args ...any) {
		findings = append(findings, plan.Finding{
			Severity: plan.Error, Code: code.InvalidSource, Origin: p.Locate(field),
			Summary: fmt.Sprintf(format, args...), Hint: hintAt(field),
		})
	}
	if len(documents) > 1 {
		fault("", "contains %d documents, and may contain only one", len(documents))
	} else if len(documents) == 1 {
		p.Locate = documents[0].Locate
		p.decode(documents[0].Fields, fault)
	}
	if !findings.Refused() {
		p.check(fault)
	}
	if findings.Refused() {
		return nil, findings, nil
	}
	return p, findings, nil
}

type faultFunc func(field, format string, args ...any)

func (p *Project) decode(fields map[string]any, fault faultFunc) {
	for _, m := range Decode(fields, p) {
		fault(m.Field, "%s", m.Summary)
	}
}

// Check returns what is wrong with a project that Decode has filled as a part of another file.
func (p *Project) Check() (mistakes []Mistake) {
	p.check(func(field, format string, args ...any) {
		mistakes = append(mistakes, Mistake{Field: field, Summary: fmt.Sprintf(format, args...)})
	})
	return mistakes
}

func (p *Project) check(fault faultFunc) {
	for i, s := range p.Sources {
		if s.Location == "" || s.Location == "-" {
			fault(fmt.Sprintf("sources[%d]", i), "a source needs a location, which cannot be standard input")
		}
	}
	for i, k := range p.RuntimeKinds {
		if k.Kind == "" || !strings.Contains(k.Group, ".") || strings.Contains(k.Group, "/") {
			fault(fmt.Sprintf("runtimeKinds[%d]", i), "a kind needs its name, and its group without a version")
		}
	}
	for i, spec := range p.Patches {
		if err := spec.Check(); err != nil {
			fault(fmt.Sprintf("patches[%d]", i), "%v", err)
		}
	}
	for i, rule := range p.Readiness {
		rule.check(fmt.Sprintf("readiness[%d]", i), fault)
	}
	for i, rule := range p.IgnoreFields {
		if rule.Kind == "" || len(rule.Fields) == 0 {
			fault(fmt.Sprintf("ignoreFields[%d]", i), "a rule needs a kind and fields")
		}
		for j, field := range rule.Fields {
			if !regexp.MustCompile(pathPattern).MatchString(field) {
				fault(fmt.Sprintf("ignoreFields[%d].fields[%d]", i, j), "%q is not a path such as spec.replicas", field)
			}
		}
	}
}
