package origin

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/form"
	"dunnage.dev/dunnage/internal/source/load"
	"dunnage.dev/dunnage/internal/source/manifest"
	"dunnage.dev/dunnage/internal/source/project"
)

func (s Source) given() (g load.Given, err error) {
	g = load.Given{Path: s.Path, OwnNamespace: s.OwnNamespace, RegenerateOnce: s.Regenerate, Source: project.Source{
		Location: s.Location, Repo: s.Repo, Version: s.Version, ReleaseName: s.ReleaseName, WatchNamespaces: s.WatchNamespaces,
	}}
	if (s.Location == "") == (len(s.ConfigMaps) == 0) {
		return g, errors.New("a source needs either a location or ConfigMaps")
	}
	if len(s.ConfigMaps) > 0 {
		g.Location, g.Files = filesOf(s.ConfigMaps)
	}
	if forced, ok := map[Format]form.Form{Plain: form.Plain, Chart: form.Chart, OLM: form.OLM}[s.Format]; ok {
		g.Form = &forced
	}
	for _, v := range s.Values {
		file := manifest.File{Name: v.Name, Data: v.Data}
		g.ValueTexts = append(g.ValueTexts, load.ValueText{File: file, IsFile: v.IsFile, IsSecret: v.IsSecret})
	}
	server := cmp.Or(s.Repo, s.Location)
	g.Route.PlainHTTP = s.PlainHTTP
	if g.Route.Login, err = fetch.NewLogin(server, s.Secret, s.InsecureSkipVerify); err != nil {
		return g, fmt.Errorf("log in to %s: %w", fetch.Redact(server), err)
	}
	return g, nil
}

// filesOf returns the name of the folder that the ConfigMaps make up, and its files in order.
func filesOf(configMaps []ConfigMap) (string, []folder.File) {
	var names []string
	files := []folder.File{}
	for _, c := range configMaps {
		names = append(names, c.Name)
		for key, text := range c.Data {
			files = append(files, folder.File{Rel: path.Join(c.Folder, key), Data: []byte(text)})
		}
		for key, data := range c.BinaryData {
			files = append(files, folder.File{Rel: path.Join(c.Folder, key), Data: data})
		}
	}
	slices.SortStableFunc(files, func(a, b folder.File) int { return strings.Compare(a.Rel, b.Rel) })
	return "configmap:" + strings.Join(names, ","), files
}
