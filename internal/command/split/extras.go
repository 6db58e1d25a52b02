package split

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strings"

	"dunnage.dev/dunnage/bundle"
)

const (
	fluxFile    = "flux.yaml"
	chartFolder = "chart"
)

// Flux says where Flux finds the folder.
type Flux struct {
	SourceKind, SourceName string
	// Path is that of the folder in the source.
	Path string
}

// RepositoryPath returns the path of a folder, which need not exist, in its git
// repository. Outside one, the path is relative to the working directory.
func RepositoryPath(folder string) (string, error) {
	abs, err := filepath.Abs(folder)
	if err != nil {
		return "", err
	}
	root, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for dir := abs; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, ".git")); err == nil {
			root = dir
			break
		}
	}
	rel, err := filepath.Rel(root, abs)
	if err != nil || !filepath.IsLocal(rel) {
		return "", fmt.Errorf("%s is neither in a git repository nor below the working directory, so its path for Flux is unknown", folder)
	}
	return filepath.ToSlash(rel), nil
}

// The CRDs are never pruned, since that would delete every custom resource of their kinds.
const fluxText = `apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: %[1]q
  namespace: flux-system
spec:
  sourceRef: {kind: %[3]s, name: %[4]q}
  path: %[5]q
  interval: 10m
  prune: false
  wait: true
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: %[2]q
  namespace: flux-system
spec:
  dependsOn:
  - name: %[1]q
  sourceRef: {kind: %[3]s, name: %[4]q}
  path: %[6]q
  interval: 10m
  retryInterval: 1m
  prune: true
  wait: true
`

func (f *Flux) file(name string) File {
	return File{Text: fmt.Appendf(nil, fluxText, name+"-crds", name, f.SourceKind, f.SourceName,
		"./"+path.Join(f.Path, crdFolder), "./"+path.Join(f.Path, manifestFolder))}
}

// addChart adds a chart that has the CRDs as templates, so that Helm upgrades them, and with
// helm.sh/resource-policy=keep, so that Helm never deletes them.
func (t Tree) addChart(crds []bundle.Object, opts Options) error {
	kept := make([]bundle.Object, len(crds))
	for i, crd := range crds {
		kept[i] = bundle.Object{Unstructured: crd.DeepCopy(), Origin: crd.Origin}
		annotations := map[string]string{}
		maps.Copy(annotations, crd.GetAnnotations())
		maps.DeleteFunc(annotations, func(key, _ string) bool { return strings.HasPrefix(key, "helm.sh/hook") })
		annotations["helm.sh/resource-policy"] = "keep"
		kept[i].SetAnnotations(annotations)
	}
	const templates = chartFolder + "/templates"
	names, err := t.add(templates, kept)
	for _, name := range names {
		f := t[templates+"/"+name]
		f.Text = bytes.ReplaceAll(f.Text, []byte("{{"), []byte(`{{ "{{" }}`))
		t[templates+"/"+name] = f
	}
	t[chartFolder+"/Chart.yaml"] = File{Text: fmt.Appendf(nil, "apiVersion: v2\nname: %q\ndescription: %q\nversion: %q\n",
		opts.Name+"-crds", "The CRDs of "+opts.Name, opts.ChartVersion)}
	return err
}
