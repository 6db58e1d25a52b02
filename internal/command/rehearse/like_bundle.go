package rehearse

import (
	"cmp"
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"dunnage.dev/dunnage/bundle"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
)

// placeholder is a value that the server accepts in a Secret of any type.
const placeholder = "{}"

// oldBundle returns the bundle that the release last applied, changed so that installing it leaves the copied CRDs as
// they are. It has no Secret's value, and no memo, since the memo contains a chart's values and generated keys.
func (c *copier) oldBundle(next *bundle.Bundle) (*bundle.Bundle, error) {
	old := c.original.bundle
	b := &bundle.Bundle{Sources: old.Sources, RuntimeKinds: old.RuntimeKinds}
	for _, object := range old.Objects {
		object.Unstructured = object.DeepCopy()
		switch ref := object.Ref(); {
		case c.usedUnmanaged(ref):
			continue
		case meta.IsSecret(ref):
			c.blank(object, next)
		case meta.IsCRD(ref) && c.crds[ref.Name] != nil:
			if err := asLive(object, c.crds[ref.Name]); err != nil {
				return nil, err
			}
		}
		b.Objects = append(b.Objects, object)
	}
	return b, nil
}

// usedUnmanaged reports whether the release uses a CRD or a namespace without managing it. The copy must not adopt such
// an object.
func (c *copier) usedUnmanaged(ref bundle.Ref) bool {
	if crd := c.crds[ref.Name]; meta.IsCRD(ref) && crd != nil {
		return !slices.Contains(meta.Claims(crd), c.Release)
	}
	if namespace := c.namespaces[ref.Name]; meta.IsNamespace(ref) && namespace != nil {
		owner, _ := meta.ReleaseOf(namespace)
		return owner != c.Release
	}
	return false
}

// asLive gives a bundle's CRD the spec that the cluster has, if that differs.
func asLive(object bundle.Object, live *meta.CRD) error {
	crd, err := crdschema.Parse(object.Unstructured)
	if err != nil || crdschema.Compare(live, crd).Empty() {
		return err
	}
	object.Object["spec"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&live.Spec)
	return err
}

// blank replaces a Secret's values, and keeps its keys. Each key gets its value from the new bundle, so that a real
// controller can use it, or else a placeholder.
func (c *copier) blank(secret bundle.Object, next *bundle.Bundle) {
	namespaceOf := func(o bundle.Object) string { return cmp.Or(o.GetNamespace(), c.Release.Namespace) }
	var local map[string]any
	var localAnnotations map[string]string
	for _, other := range next.Objects {
		if meta.IsSecret(other.Ref()) && other.GetName() == secret.GetName() && namespaceOf(other) == namespaceOf(secret) {
			localAnnotations = other.GetAnnotations()
			if folded := other.DeepCopy(); fields.MoveStringData(folded) == nil {
				local, _ = folded.Object["data"].(map[string]any)
			}
		}
	}
	data := map[string]any{}
	for _, section := range []string{"data", "stringData"} {
		values, _ := secret.Object[section].(map[string]any)
		for key, value := range values {
			switch {
			case value == "":
				data[key] = "" // A controller fills it in.
			case local[key] == nil:
				data[key] = base64.StdEncoding.EncodeToString([]byte(placeholder))
			default:
				data[key] = local[key]
			}
		}
	}
	// The copy is not immutable, or a value that the chart generates anew at the upgrade would be refused.
	maps.DeleteFunc(secret.Object, func(key string, _ any) bool { return key == "stringData" || key == "immutable" })
	secret.Object["data"] = data
	// Annotations are dropped where possible, since tools such as kubectl keep a whole copy of the Secret in one.
	annotations := secret.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, value string) bool { return !affectsInstall(key) && localAnnotations[key] != value })
	secret.SetAnnotations(annotations)
}

// affectsInstall reports whether an annotation bears on how a Secret is installed or removed.
func affectsInstall(key string) bool {
	prefix, _, _ := strings.Cut(key, "/")
	return key == corev1.ServiceAccountNameKey || key == "argocd.argoproj.io/sync-wave" ||
		slices.Contains([]string{"dunnage.dev", "helm.sh", "config.kubernetes.io"}, prefix)
}
