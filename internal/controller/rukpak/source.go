package rukpak

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/controller/origin"
	"dunnage.dev/dunnage/internal/controller/reconciler"
	"dunnage.dev/dunnage/internal/controller/rukpak/v1alpha1"
	"dunnage.dev/dunnage/internal/source/fetch"
)

const uploadType = "upload"

// place is a source, but for the data of the objects that it names.
type place struct {
	source origin.Source
	// configMaps are those of the source, in their order. There is at most one login.
	configMaps, logins []bundle.Ref
}

func (k kind) placeOf(spec v1alpha1.BundleSpec) (p place, err error) {
	s, format := spec.Source, formatOf(spec.ProvisionerClassName)
	p.source = origin.Source{Format: format, OwnNamespace: format == origin.OLM}
	if format == origin.Plain {
		p.source.Path = "manifests"
	}
	var auth v1alpha1.Auth
	switch {
	case format == "":
		err = fmt.Errorf("the template's class %q is none of core-rukpak-io-plain, core-rukpak-io-registry and core-rukpak-io-helm", spec.ProvisionerClassName)
	case s.Type == uploadType:
		err = errors.New("the source type upload is not supported. Publish the bundle with 'dunnage push' and name it as an image, or put it in a ConfigMap")
	case s.Type == "image" && s.Image != nil:
		p.source.Location, auth.Secret.Name = fetch.ImageLocation(s.Image.Ref), s.Image.PullSecret
	case s.Type == "git" && s.Git != nil:
		p.source.Location, err = gitLocation(*s.Git, p.source.Path)
		p.source.Path, auth = "", s.Git.Auth
	case s.Type == "http" && s.HTTP != nil:
		p.source.Location, auth = s.HTTP.URL, s.HTTP.Auth
	case s.Type == "local" && s.Local != nil:
		p.source.Path = "" // Its keys are the manifests themselves.
		p.addConfigMap(cmp.Or(s.Local.ConfigMap.Namespace, k.namespace), s.Local.ConfigMap.Name, "")
	case s.Type == "configMaps" && len(s.ConfigMaps) > 0:
		for _, folder := range s.ConfigMaps {
			p.addConfigMap(k.namespace, folder.ConfigMap.Name, folder.Path)
		}
	default:
		err = fmt.Errorf("the source has the type %q, and needs image, git, http, local or configMaps with the field of that name", s.Type)
	}
	if p.source.InsecureSkipVerify = auth.InsecureSkipVerify; auth.Secret.Name != "" {
		p.logins = []bundle.Ref{{Kind: "Secret", Namespace: k.namespace, Name: auth.Secret.Name}}
	}
	// rukpak sends a login to an http:// URL, and its API has no field to allow that.
	address, invalid := url.Parse(strings.TrimPrefix(p.source.Location, "git::"))
	if invalid == nil && address.Scheme == "http" {
		p.source.PlainHTTP = address.User != nil || auth.Secret.Name != ""
	}
	return p, err
}

func (p *place) addConfigMap(namespace, name, folder string) {
	p.configMaps = append(p.configMaps, bundle.Ref{Kind: "ConfigMap", Namespace: namespace, Name: name})
	p.source.ConfigMaps = append(p.source.ConfigMaps, origin.ConfigMap{Name: name, Folder: folder})
}

func (p place) with(data reconciler.Data) origin.Source {
	s := p.source
	s.ConfigMaps = slices.Clone(s.ConfigMaps)
	for i, ref := range p.configMaps {
		s.ConfigMaps[i].BinaryData = data[ref]
	}
	for _, ref := range p.logins {
		s.Secret = data[ref]
	}
	return s
}

func gitLocation(git v1alpha1.Git, below string) (string, error) {
	refs := slices.DeleteFunc([]string{"refs/heads/" + git.Ref.Branch, "refs/tags/" + git.Ref.Tag, git.Ref.Commit}, func(ref string) bool {
		return ref == "" || strings.HasSuffix(ref, "/")
	})
	if len(refs) != 1 {
		return "", errors.New("git.ref needs exactly one of branch, tag and commit")
	}
	return fmt.Sprintf("git::%s//%s?ref=%s", strings.TrimSuffix(git.Repository, "/"), path.Join(git.Directory, below), url.QueryEscape(refs[0])), nil
}
