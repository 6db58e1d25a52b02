package topology

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Account returns the ServiceAccount that the workload runs as.
func (w *Workload) Account() bundle.Ref {
	name := cmp.Or(w.Pod.Spec.ServiceAccountName, w.Pod.Spec.DeprecatedServiceAccount, "default")
	return bundle.Ref{Kind: "ServiceAccount", Namespace: w.Ref.Namespace, Name: name}
}

// Classes returns the PriorityClass and RuntimeClass that the workload names.
func (w *Workload) Classes() []bundle.Ref {
	refs := []bundle.Ref{{Group: "scheduling.k8s.io", Kind: "PriorityClass", Name: w.Pod.Spec.PriorityClassName}}
	if name := w.Pod.Spec.RuntimeClassName; name != nil {
		refs = append(refs, bundle.Ref{Group: "node.k8s.io", Kind: "RuntimeClass", Name: *name})
	}
	return refs
}

// Mounts returns the Secrets, ConfigMaps and PVCs that the workload's Pods read.
func (w *Workload) Mounts() []bundle.Ref {
	m := mounts{namespace: w.Ref.Namespace}
	for _, secret := range w.Pod.Spec.ImagePullSecrets {
		m.add("Secret", secret.Name)
	}
	for _, volume := range w.Pod.Spec.Volumes {
		m.addVolume(volume.VolumeSource)
	}
	for _, container := range w.Containers() {
		m.addEnvironment(container)
	}
	return m.refs
}

type mounts struct {
	namespace string
	refs      []bundle.Ref
}

func (m *mounts) add(kind, name string) {
	ref := bundle.Ref{Kind: kind, Namespace: m.namespace, Name: name}
	if !slices.Contains(m.refs, ref) {
		m.refs = append(m.refs, ref)
	}
}

func (m *mounts) addVolume(v corev1.VolumeSource) {
	switch {
	case v.Secret != nil:
		m.add("Secret", v.Secret.SecretName)
	case v.ConfigMap != nil:
		m.add("ConfigMap", v.ConfigMap.Name)
	case v.PersistentVolumeClaim != nil:
		m.add("PersistentVolumeClaim", v.PersistentVolumeClaim.ClaimName)
	case v.AzureFile != nil:
		m.add("Secret", v.AzureFile.SecretName)
	case v.CSI != nil:
		m.addDriverSecret(v.CSI.NodePublishSecretRef)
	case v.CephFS != nil:
		m.addDriverSecret(v.CephFS.SecretRef)
	case v.RBD != nil:
		m.addDriverSecret(v.RBD.SecretRef)
	case v.ISCSI != nil:
		m.addDriverSecret(v.ISCSI.SecretRef)
	case v.FlexVolume != nil:
		m.addDriverSecret(v.FlexVolume.SecretRef)
	case v.Projected != nil:
		for _, source := range v.Projected.Sources {
			if source.Secret != nil {
				m.add("Secret", source.Secret.Name)
			}
			if source.ConfigMap != nil {
				m.add("ConfigMap", source.ConfigMap.Name)
			}
		}
	}
}

// addDriverSecret adds the Secret with which a volume's driver logs in, if it has one.
func (m *mounts) addDriverSecret(secret *corev1.LocalObjectReference) {
	if secret != nil {
		m.add("Secret", secret.Name)
	}
}

func (m *mounts) addEnvironment(c corev1.Container) {
	for _, from := range c.EnvFrom {
		if from.SecretRef != nil {
			m.add("Secret", from.SecretRef.Name)
		}
		if from.ConfigMapRef != nil {
			m.add("ConfigMap", from.ConfigMapRef.Name)
		}
	}
	for _, variable := range c.Env {
		from := variable.ValueFrom
		switch {
		case from == nil:
		case from.SecretKeyRef != nil:
			m.add("Secret", from.SecretKeyRef.Name)
		case from.ConfigMapKeyRef != nil:
			m.add("ConfigMap", from.ConfigMapKeyRef.Name)
		}
	}
}

type mention struct{ namespace, text string }

// Producers returns the custom resources that seem to produce a Secret or ConfigMap which the workload mounts and the index
// lacks, as a Certificate does. It also returns the custom resources that those refer to, such as the Certificate's Issuer.
// A custom resource counts if it has the mounted name, or has it in a spec field whose path contains "secret", "configmap" or "target".
func (index *Index) Producers(w *Workload) []bundle.Ref {
	var found []bundle.Ref
	for _, mount := range w.Mounts() {
		if !index.Has(mount) && mount.Kind != "PersistentVolumeClaim" {
			found = append(found, index.mentioning(mention{mount.Namespace, mount.Name})...)
		}
	}
	for i := 0; i < len(found); i++ {
		eachString(index.objects[found[i]].Object["spec"], "", func(path, text string) {
			if !strings.HasSuffix(path, "ref.name") {
				return
			}
			for _, ref := range slices.Concat(index.mentioning(mention{found[i].Namespace, text}), index.mentioning(mention{"", text})) {
				if ref.Group == found[i].Group && !slices.Contains(found, ref) {
					found = append(found, ref)
				}
			}
		})
	}
	return found
}

func (index *Index) mentioning(m mention) []bundle.Ref {
	if index.mentions == nil {
		index.mentions = map[mention][]bundle.Ref{}
		for _, ref := range filter(index.refs, meta.IsCustomResource) {
			texts := map[string]bool{ref.Name: true}
			eachString(index.objects[ref].Object["spec"], "", func(path, text string) {
				if strings.Contains(path, "secret") || strings.Contains(path, "configmap") || strings.Contains(path, "target") {
					texts[text] = true
				}
			})
			for text := range texts {
				key := mention{ref.Namespace, text}
				index.mentions[key] = append(index.mentions[key], ref)
			}
		}
	}
	return index.mentions[m]
}

// eachString calls fn with each string in a tree, and its path in lower case. It skips lists,
// in which a custom resource usually names what it reads, and not what it produces.
func eachString(node any, path string, fn func(path, text string)) {
	switch node := node.(type) {
	case string:
		fn(path, node)
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(node)) {
			eachString(node[name], path+"."+strings.ToLower(name), fn)
		}
	}
}
