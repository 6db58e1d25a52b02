package report

import (
	"cmp"
	"strings"

	"dunnage.dev/dunnage/plan"
)

// APIs is the kinds of a release or, without one, of a cluster.
type APIs struct {
	Cluster Cluster      `json:"cluster"`
	Release plan.Release `json:"release,omitzero"`
	APIs    []plan.API   `json:"apis"`
}

func (d APIs) print(p *page) {
	if len(d.APIs) == 0 {
		return
	}
	rows := [][]span{heading("KIND", "GROUP", "PROVIDER", "VERSIONS", "OBJECTS")}
	for _, api := range d.APIs {
		rows = append(rows, append([]span{bold.of(cmp.Or(api.Kind, "-")), plain.of(api.Group), plain.of(d.provider(api))}, stateCells(api)...))
	}
	p.table("", rows)
	p.gap()
	for _, api := range d.APIs {
		if api.Message != "" {
			p.prose(indent, bold.of(cmp.Or(api.Kind, api.Group)), plain.of(": "+api.Message))
		}
	}
}

func (d APIs) provider(api plan.API) string {
	var others []string
	for _, release := range api.Releases {
		if release != d.Release {
			others = append(others, release.String())
		}
	}
	text := string(api.Provider)
	if api.Provider == plan.ByController && api.Controller.Name != "" && d.Release.Name != "" {
		text += " " + api.Controller.Name
	}
	switch names := strings.Join(others, ", "); {
	case names == "":
		return text
	case api.Provider == plan.ByRelease:
		return text + " " + names
	case d.Release.Name == "":
		return text + " of " + names
	default:
		return text + ", shared with " + names
	}
}

// stateCells returns the cells of the columns VERSIONS and OBJECTS.
func stateCells(api plan.API) []span {
	switch {
	case api.Presence == plan.Unavailable:
		return []span{plain.of("-"), red.of("unavailable")}
	case api.Presence == plan.NotInstalled && api.Optional:
		return []span{plain.of("-"), faint.of("not installed (optional)")}
	case api.Presence == plan.NotInstalled:
		return []span{plain.of("-"), red.of("not installed")}
	}
	versions := make([]string, len(api.Versions))
	for i, version := range api.Versions {
		versions[i] = version
		if version == api.StorageVersion && len(versions) > 1 {
			versions[i] += " (stored)"
		}
	}
	objects := yellow.of("unknown")
	if api.Instances != nil {
		objects = number(*api.Instances)
	}
	if api.Terminating {
		objects = red.of(objects.text + " (terminating)")
	}
	served := plain.of(cmp.Or(strings.Join(versions, ", "), "-"))
	if len(api.Unmigrated) > 0 {
		served = yellow.of(served.text + "; unmigrated: " + strings.Join(api.Unmigrated, ", "))
	}
	return []span{served, objects}
}
