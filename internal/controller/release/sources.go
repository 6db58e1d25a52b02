package release

import (
	"fmt"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/controller/origin"
	"dunnage.dev/dunnage/internal/controller/reconciler"
	"dunnage.dev/dunnage/internal/source/patch"
)

// local refers to an object in the Release's namespace. Every name in a spec goes through it, so a spec cannot reach another namespace.
func local(r *v1.Release, kind, name string) bundle.Ref {
	return bundle.Ref{Kind: kind, Namespace: r.Namespace, Name: name}
}

func inputs(r *v1.Release) (content, credentials []bundle.Ref) {
	for _, s := range r.Spec.Sources {
		if s.ConfigMap != nil {
			content = append(content, local(r, "ConfigMap", s.ConfigMap.Name))
		}
		if s.SecretRef != nil {
			credentials = append(credentials, local(r, "Secret", s.SecretRef.Name))
		}
		if s.Chart != nil {
			for _, from := range s.Chart.ValuesFrom {
				content = append(content, local(r, from.Kind, from.Name))
			}
		}
	}
	if key := r.Spec.VerifyKey; key != nil {
		content = append(content, local(r, key.Kind, key.Name))
	}
	return content, credentials
}

func request(r *v1.Release, data reconciler.Data) (request origin.Request, err error) {
	request.Adopt = r.Spec.Adopt
	for _, s := range r.Spec.Sources {
		source := origin.Source{Location: s.Location, PlainHTTP: s.PlainHTTP, WatchNamespaces: s.WatchNamespaces}
		if s.ConfigMap != nil {
			source.ConfigMaps = []origin.ConfigMap{{Name: s.ConfigMap.Name, BinaryData: data[local(r, "ConfigMap", s.ConfigMap.Name)]}}
		}
		if s.SecretRef != nil {
			source.Secret = data[local(r, "Secret", s.SecretRef.Name)]
		}
		if s.Chart != nil {
			source.Repo, source.Version, source.ReleaseName = s.Chart.Repo, s.Chart.Version, s.Chart.ReleaseName
			source.Regenerate = s.Chart.Regenerate
			if source.Values, err = values(r, s.Chart, data); err != nil {
				return request, err
			}
		}
		request.Sources = append(request.Sources, source)
	}
	for _, p := range r.Spec.Patches {
		spec := patch.Spec{Patch: p.Patch, Target: (*patch.Target)(p.Target), Options: (*patch.Options)(p.Options)}
		request.Patches = append(request.Patches, spec)
	}
	if key := r.Spec.VerifyKey; key != nil {
		request.VerifyKey, err = value(r, *key, data)
		if err == nil && len(request.VerifyKey) == 0 { // An empty key would turn verification off.
			err = fmt.Errorf("the key %s of %s is empty", key.Key, local(r, key.Kind, key.Name))
		}
	}
	return request, err
}

func values(r *v1.Release, chart *v1.Chart, data reconciler.Data) (all []origin.Values, err error) {
	for _, from := range chart.ValuesFrom {
		text, err := value(r, from, data)
		if err != nil {
			return nil, err
		}
		name := fmt.Sprintf("%s, key %s", local(r, from.Kind, from.Name), from.Key)
		all = append(all, origin.Values{Name: name, Data: text, IsFile: true, IsSecret: from.Kind == "Secret"})
	}
	if chart.Values != nil {
		all = append(all, origin.Values{Name: "chart.values", Data: chart.Values.Raw})
	}
	return all, nil
}

func value(r *v1.Release, key v1.KeyReference, data reconciler.Data) ([]byte, error) {
	ref := local(r, key.Kind, key.Name)
	text, ok := data[ref][key.Key]
	if !ok {
		return nil, fmt.Errorf("%s has no key %s", ref, key.Key)
	}
	return text, nil
}
