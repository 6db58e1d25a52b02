// Package olm turns a registry+v1 bundle into the objects that OLM would make of it.
package olm

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "sigs.k8s.io/json"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/form"
	"dunnage.dev/dunnage/internal/source/manifest"
	"dunnage.dev/dunnage/plan"
)

const annotationPrefix = "operators.operatorframework.io.bundle."

// fields is a part of an object that is passed on as it is, so that the
// API server validates it, and nothing that is newer than this program is lost.
type fields = map[string]any

// Bundle is a registry+v1 bundle.
type Bundle struct {
	// Package is the operator's name, which is the same in every version.
	Package string

	csv          bundle.Object
	spec         csvSpec
	others       []bundle.Object
	dependencies []dependency
}

type csvSpec struct {
	MinKubeVersion string `json:"minKubeVersion"`
	InstallModes   []struct {
		Type      string `json:"type"`
		Supported bool   `json:"supported"`
	} `json:"installModes"`
	Install struct {
		Strategy string `json:"strategy"`
		Spec     struct {
			Deployments        []deployment `json:"deployments"`
			Permissions        []permission `json:"permissions"`
			ClusterPermissions []permission `json:"clusterPermissions"`
		} `json:"spec"`
	} `json:"install"`
	CRDs        definitions `json:"customresourcedefinitions"`
	APIServices definitions `json:"apiservicedefinitions"`
	Webhooks    []webhook   `json:"webhookdefinitions"`
}

type deployment struct {
	Name  string `json:"name"`
	Label fields `json:"label"`
	Spec  fields `json:"spec"`
}

type permission struct {
	Account string `json:"serviceAccountName"`
	Rules   []any  `json:"rules"`
}

type definitions struct {
	Owned    []definition `json:"owned"`
	Required []definition `json:"required"`
}

// definition describes a CRD, by its name, or an APIService, by its group.
type definition struct {
	Name          string `json:"name"`
	Group         string `json:"group"`
	Version       string `json:"version"`
	Kind          string `json:"kind"`
	DisplayName   string `json:"displayName"`
	Description   string `json:"description"`
	Deployment    string `json:"deploymentName"`
	ContainerPort int64  `json:"containerPort"`
}

// Load reads the bundle in a folder. It is nil if a finding is an error.
func Load(ctx context.Context, dir folder.Path) (*Bundle, plan.Findings, error) {
	about, err := settings(dir.Join(form.OLMFile))
	if err != nil {
		return nil, nil, err
	}
	annotation := func(key string) string {
		value, _, _ := unstructured.NestedString(about.Fields, "annotations", annotationPrefix+key)
		return value
	}
	b := &Bundle{Package: annotation("package.v1")}
	if annotation("mediatype.v1") != "registry+v1" || b.Package == "" || !dir.Join(form.Manifests).IsDir() {
		return nil, nil, refusal.New(code.InvalidSource, dir.Join(form.OLMFile).Name, "does not describe a registry+v1 bundle",
			"A bundle has that media type, a package name and a folder manifests/. To take its files as they are, name that folder.")
	}
	files, err := folder.Manifests(ctx, dir.Join(form.Manifests), "")
	if err != nil {
		return nil, nil, err
	}
	objects, findings, err := manifest.Parse(ctx, files)
	if err != nil || findings.Refused() {
		return nil, findings, err
	}
	isCSV := func(o bundle.Object) bool { return meta.Is(o.Ref(), "operators.coreos.com", "ClusterServiceVersion") }
	b.others = slices.DeleteFunc(slices.Clone(objects), isCSV)
	if n := len(objects) - len(b.others); n != 1 {
		return nil, findings, refusal.New(code.InvalidSource, dir.Join(form.Manifests).Name,
			fmt.Sprintf("contains %d ClusterServiceVersions", n), "A bundle has exactly one.")
	}
	b.csv = objects[slices.IndexFunc(objects, isCSV)]
	if err := convert(b.csv.Object["spec"], &b.spec); err != nil {
		return nil, findings, b.invalid("spec", "is malformed: %v", err)
	}
	if b.spec.Install.Strategy != "deployment" {
		return nil, findings, b.invalid("spec.install.strategy",
			`the install strategy is %q, and the only one is "deployment"`, b.spec.Install.Strategy)
	}
	b.dependencies, err = readDependencies(dir)
	return b, findings, err
}

func settings(file folder.Path) (manifest.Settings, error) {
	data, err := file.Read()
	if err != nil {
		return manifest.Settings{}, err
	}
	documents, findings := manifest.ParseSettings(manifest.File{Name: file.Name, Data: data, LastKeyWins: true})
	if len(documents) == 0 {
		return manifest.Settings{}, refusal.First(findings)
	}
	return documents[0], refusal.First(findings)
}

func convert(from, into any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return kjson.UnmarshalCaseSensitivePreserveInts(data, into)
}

// finding returns an error about a field of the ClusterServiceVersion.
func (b *Bundle) finding(c plan.Code, field, summary, hint string) plan.Finding {
	return plan.Finding{Severity: plan.Error, Code: c, Ref: b.csv.Ref(), Origin: b.csv.OriginOf(field), Summary: summary, Hint: hint}
}

func (b *Bundle) invalid(field, format string, args ...any) error {
	return &refusal.Error{Finding: b.finding(code.InvalidSource, field, fmt.Sprintf(format, args...), "Correct the bundle.")}
}
