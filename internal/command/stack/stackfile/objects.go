package stackfile

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/internal/command/stack"
	"dunnage.dev/dunnage/internal/fileio"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/helm"
	"dunnage.dev/dunnage/internal/source/project"
	"dunnage.dev/dunnage/plan"
)

// maxListed is how many sources, and how many entries of dependsOn, a Release may have.
const maxListed = 32

// AsReleases returns a Release for each release of a plan that stack.Render has made of this stack. The controller runs each
// as the ServiceAccount of that name in its namespace. The result is nil if a finding is an error.
func (f *File) AsReleases(rendered *stack.Plan, serviceAccount string) ([]*v1.Release, plan.Findings) {
	var found faults
	var objects []*v1.Release
	for _, planned := range rendered.Releases {
		i := slices.IndexFunc(f.entries, func(e *entry) bool { return e.id() == planned.Release })
		object := f.releaseObject(f.entries[i], f.Releases[i], &found)
		object.Spec.ServiceAccountName = serviceAccount
		for _, need := range planned.Needs {
			dependency := v1.Dependency{Name: need.Release.Name}
			if need.Release.Namespace != object.Namespace {
				dependency.Namespace = need.Release.Namespace
			}
			object.Spec.DependsOn = append(object.Spec.DependsOn, dependency)
		}
		if max(len(object.Spec.DependsOn), len(object.Spec.Sources)) > maxListed {
			found.refuse(f.entries[i].at, fmt.Sprintf("a Release may have only %d sources, and depend on as many others", maxListed), "Split it.")
		}
		objects = append(objects, object)
	}
	if found.findings.Refused() {
		return nil, inOrderOfLines(found.findings)
	}
	return objects, found.findings
}

func (f *File) releaseObject(e *entry, release *stack.Release, found *faults) *v1.Release {
	object := &v1.Release{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1.Group + "/" + v1.Version, Kind: "Release"},
		ObjectMeta: metav1.ObjectMeta{Name: e.Name, Namespace: e.Namespace, Labels: maps.Clone(e.Labels)},
		Spec:       v1.ReleaseSpec{NoWait: release.NoWait, NoHooks: release.NoHooks},
	}
	// A stack's labels serve only its selectors, and may be any text.
	maps.DeleteFunc(object.Labels, func(key, value string) bool {
		return len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) > 0
	})
	if release.Timeout > 0 {
		object.Spec.Timeout = &metav1.Duration{Duration: release.Timeout}
	}
	for _, permit := range release.Allow {
		object.Spec.Allow = append(object.Spec.Allow, v1.Permit{Code: string(permit.Code), Object: permit.Object})
	}
	for i, spec := range e.Patches {
		if spec.Path != "" {
			spec.Patch = string(fileio.Text(f.readFile(spec.Path, e.placeOf(fmt.Sprintf("patches[%d]", i)), found).Data))
		}
		object.Spec.Patches = append(object.Spec.Patches,
			v1.Patch{Patch: spec.Patch, Target: (*v1.PatchTarget)(spec.Target), Options: (*v1.PatchOptions)(spec.Options)})
	}
	rules := map[string]int{"runtimeKinds": len(e.RuntimeKinds), "readiness": len(e.Readiness), "ignoreFields": len(e.IgnoreFields)}
	for _, key := range slices.Sorted(maps.Keys(rules)) {
		if rules[key] > 0 {
			found.refuse(e.at.key(key), "a Release has no "+key, "Put it into a dunnage.yaml, and publish that with the source.")
		}
	}
	for i, source := range e.Sources {
		object.Spec.Sources = append(object.Spec.Sources, f.sourceObject(e, source, e.at.key("sources").item(i), found))
	}
	return object
}

func (f *File) sourceObject(e *entry, source project.Source, at place, found *faults) v1.Source {
	switch {
	case source.Repo != "" && !fetch.IsRemote(source.Repo):
		found.refuse(at, fmt.Sprintf("the controller does not know the repository of %s by its name", e.Name), "Give the repository's URL.")
	case source.Repo != "":
	case !fetch.IsRemote(source.Location) || fetch.IsOnDisk(source.Location):
		found.refuse(at, fmt.Sprintf("the controller cannot read %s, the source of %s, from this machine", source.Location, e.Name),
			"Publish it with 'dunnage push', or name it by a URL.")
	}
	source = found.withoutOptionalNamespace(source, at)
	if source.Namespace != "" {
		found.refuse(at, "a Release cannot set the namespace of a kustomization", "Set it in the kustomization.yaml.")
	}
	if needsLogin(e, source) {
		found.report(plan.Warning, at, fmt.Sprintf("the login and TLS settings for the source of %s are left out", e.Name),
			"Put them into a Secret, and name that in the source's secretRef.")
	}
	public := withoutLogins(source)
	object := v1.Source{Location: public.Location, WatchNamespaces: source.WatchNamespaces, PlainHTTP: repositoryOf(e, source).PlainHTTP}
	if !source.ForChart() {
		return object
	}
	object.Chart = &v1.Chart{Repo: public.Repo, Version: source.Version, ReleaseName: source.ReleaseName}
	if values := f.allValues(source, at, found); len(values) > 0 {
		data, _ := json.Marshal(map[string]any(values)) // The parsers give only what JSON can express.
		object.Chart.Values = &apiextensionsv1.JSON{Raw: data}
	}
	return object
}

// allValues merges a source's values files and its other values, as loading does.
func (f *File) allValues(source project.Source, at place, found *faults) helm.Values {
	merged := helm.Values{}
	for _, layer := range source.Layers() {
		for _, name := range layer.ValueFiles {
			values := f.readValues(name, at, found)
			if isEncrypted(values) {
				found.refuse(at, name+" is encrypted, and a Release would show its values", "Put them into a Secret, and name that in valuesFrom.")
			}
			merged = merged.With(values)
		}
		var err error
		merged, err = helm.Overrides{Set: layer.Set, String: layer.SetString}.SetIn(merged.With(helm.FromYAML(layer.Values)))
		if err != nil {
			found.refuse(at, err.Error(), "Put a backslash before a comma in a value.")
		}
	}
	if key := largeInteger(merged); key != "" {
		found.refuse(at, "set gives "+key+" a number that a template would print with an exponent if it came from a Release's values",
			"Use setString, or write it in values.")
	}
	return merged
}

// largeInteger returns a key whose value is a whole number of set that prints differently as a float, as 1e+06 does.
func largeInteger(values map[string]any) string {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		switch value := values[key].(type) {
		case int64:
			if fmt.Sprint(value) != fmt.Sprint(float64(value)) {
				return key
			}
		case map[string]any:
			if inner := largeInteger(value); inner != "" {
				return key + "." + inner
			}
		}
	}
	return ""
}
