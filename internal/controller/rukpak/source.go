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

// place is a BundleDeployment's source, before the ConfigMaps and the Secret that it names have been read.
type place struct {
	source origin.Source
	// configMaps correspond to source.ConfigMaps, in order. credentials has at most one Secret.
	configMaps, credentials []bundle.Ref
}

func (a adapter) placeOf(spec v1alpha1.BundleSpec) (p place, err error) {
	s, format := spec.Source, formatOf(spec.ProvisionerClassName)
	p.source = origin.Source{Format: format, OwnNamespace: format == origin.OLM}
	if format == origin.Plain {
		p.source.Path = "manifests"
	}
	var auth v1alpha1.Auth
	switch {
	case format == "":
		err = fmt.Errorf("the template's class %q is none of core-rukpak-io-plain, core-rukpak-io-registry and core-rukpak-io-helm",
			spec.ProvisionerClassName)
	case s.Type == uploadType:
		err = errors.New("the source type upload is not supported. " +
			"Publish the bundle with 'dunnage push' and name it as an image, or put it in a ConfigMap")
	case s.Type == "image" && s.Image != nil:
		p.source.Location, auth.Secret.Name = fetch.ImageLocation(s.Image.Ref), s.Image.PullSecret
	case s.Type == "git" && s.Git != nil:
		p.source.Location, err = gitLocation(*s.Git, p.source.Path)
		p.source.Path, auth = "", s.Git.Auth
	case s.Type == "http" && s.HTTP != nil:
		p.source.Location, auth = s.HTTP.URL, s.HTTP.Auth
	case s.Type == "local" && s.Local != nil:
		p.source.Path = "" // The ConfigMap's keys are the manifests themselves.
		p.addConfigMap(cmp.Or(s.Local.ConfigMap.Namespace, a.namespace), s.Local.ConfigMap.Name, "")
	case s.Type == "configMaps" && len(s.ConfigMaps) > 0:
		for _, folder := range s.ConfigMaps {
			p.addConfigMap(a.namespace, folder.ConfigMap.Name, folder.Path)
		}
	default:
		err = fmt.Errorf("the source has the type %q, and needs image, git, http, local or configMaps with the field of that name", s.Type)
	}
	p.source.InsecureSkipVerify = auth.InsecureSkipVerify
	if auth.Secret.Name != "" {
		p.credentials = []bundle.Ref{{Kind: "Secret", Namespace: a.namespace, Name: auth.Secret.Name}}
	}
	// Rukpak sends credentials to an http:// URL without being asked to, and its API has no field that allows it.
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

// withData completes the source with the data of its ConfigMaps and its Secret.
func (p place) withData(data reconciler.Data) origin.Source {
	s := p.source
	s.ConfigMaps = slices.Clone(s.ConfigMaps)
	for i, ref := range p.configMaps {
		s.ConfigMaps[i].BinaryData = data[ref]
	}
	for _, ref := range p.credentials {
		s.Secret = data[ref]
	}
	return s
}

func gitLocation(git v1alpha1.Git, below string) (string, error) {
	refs := []string{"refs/heads/" + git.Ref.Branch, "refs/tags/" + git.Ref.Tag, git.Ref.Commit}
	refs = slices.DeleteFunc(refs, func(ref string) bool { return ref == "" || strings.HasSuffix(ref, "/") })
	if len(refs) != 1 {
		return "", errors.New("git.ref needs exactly one of branch, tag and commit")
	}
	repository := strings.TrimSuffix(git.Repository, "/")
	return fmt.Sprintf("git::%s//%s?ref=%s", repository, path.Join(git.Directory, below), url.QueryEscape(refs[0])), nil
}
