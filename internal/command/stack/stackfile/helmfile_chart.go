package stackfile

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/form"
	"dunnage.dev/dunnage/internal/source/project"
)

// anyPrerelease is the range that Helm's --devel stands for.
const anyPrerelease = ">0.0.0-0"

// conversion turns one release of a helmfile into the sources of an entry.
type conversion struct {
	builtRelease
	file *helmfile
	at   place
	faults
}

func (c *conversion) convert(e *entry) {
	if c.Cascade == "orphan" {
		c.refuseKey(c.at, "cascade")
	}
	chart := cmp.Or(c.file.Chart, c.Directory, c.Chart)
	for _, field := range [][2]string{{"chart", chart}, {"version", c.Version}} {
		if strings.Contains(field[1], "{{") {
			c.refuse(c.at.key(field[0]), "the "+field[0]+" contains a template that was not rendered", "Correct the helmfile.")
			return
		}
	}
	e.repositories = slices.Clone(c.file.repositories)
	source := c.sourceOf(chart, e)
	overlays := c.overlays()
	local := folder.Local(source.Location)
	isFolder := source.Repo == "" && local.IsDir()
	switch {
	case !isFolder || local.Has(form.ChartFile):
		source.Overlays = overlays
	case form.IgnoringProject(local) == form.Kustomization:
		source.Namespace = cmp.Or(c.file.Namespace, c.Namespace)
		if len(overlays) > 0 {
			c.refuse(c.at.key("values"), "values for a kustomization are not supported", "Put them into its kustomization.yaml.")
		}
	default:
		c.refuseTemplatesIn(local) // Values have no effect on the other files of a plain folder.
	}
	e.Sources = []project.Source{source}
	c.addPatches(e)
}

// sourceOf resolves a chart as helmfile does: what exists on disk wins over REPOSITORY/CHART.
func (c *conversion) sourceOf(chart string, e *entry) project.Source {
	source := project.Source{Location: chart, Version: c.Version}
	if source.Version == "" && isTrue(c.Devel) {
		source.Version = anyPrerelease
	}
	repoName, name, hasSlash := strings.Cut(chart, "/")
	isPath := !hasSlash || filepath.IsAbs(chart) || strings.HasPrefix(chart, ".")
	repo := slices.IndexFunc(e.repositories, func(r fetch.Repository) bool { return r.Name == repoName })
	switch {
	case chart == "":
		c.refuse(c.at, "the release has no chart", "Correct the helmfile.")
	case strings.Contains(chart, "://") || strings.Contains(chart, "::"):
		source.Location = c.remoteChart(chart)
		if !fetch.IsOCI(chart) {
			source.Version = ""
		}
		if strings.HasPrefix(chart, "git::") {
			source.Namespace, source.NamespaceIsOptional = cmp.Or(c.file.Namespace, c.Namespace), true
		}
	case isPath || folder.Local(c.file.path(chart)).Exists():
		return project.Source{Location: c.file.path(chart)} // Helm takes a chart on disk whatever its version.
	case repo < 0: // It may be one that "helm repo add" has added.
		source.Repo, source.Location = "@"+repoName, name
	case fetch.IsOCI(e.repositories[repo].URL):
		source.Location = strings.TrimSuffix(e.repositories[repo].URL, "/") + "/" + name
	default:
		source.Repo, source.Location = e.repositories[repo].URL, name
		if !regexp.MustCompile(`^(?i)https?://`).MatchString(source.Repo) {
			c.refuse(c.at.key("chart"), fmt.Sprintf("the repository %s needs a plugin of Helm", repoName), "Serve it over HTTPS or OCI.")
		}
	}
	if repo > 0 { // Two repositories may have one URL and different logins. The first is used.
		e.repositories[0], e.repositories[repo] = e.repositories[repo], e.repositories[0]
	}
	if fetch.IsOCI(source.Location) {
		e.repositories = append(e.repositories, fetch.Repository{URL: source.Location})
		if _, digest, isPinned := strings.Cut(source.Version, "@"); isPinned {
			source.Location, source.Version = source.Location+"@"+digest, ""
		}
	}
	for i := range e.repositories {
		r := &e.repositories[i]
		r.PlainHTTP, r.Insecure = r.PlainHTTP || c.PlainHTTP, r.Insecure || c.InsecureSkipTLSVerify
	}
	return source
}

// remoteChart respells a URL. helmfile marks a path in a git repository with "@", where a location has "//".
func (c *conversion) remoteChart(chart string) string {
	if !regexp.MustCompile(`^(?i)(git::|https?://|oci://)`).MatchString(chart) {
		c.refuse(c.at.key("chart"), "the chart is at a kind of URL that is not supported", "Use https://, oci:// or git::.")
	}
	return regexp.MustCompile(`^(git::[a-z]+://[^/]*/[^@?]*)@/?`).ReplaceAllString(chart, "$1//")
}

// refuseTemplatesIn refuses a folder of manifests with files that only helmfile can render. They would be left out.
func (c *conversion) refuseTemplatesIn(dir folder.Path) {
	for _, name := range filesBelow(dir.Disk) {
		if isTemplate(name) {
			c.refuseTemplate(c.at.key("chart"), name, "Make the folder a chart.")
		}
	}
}

func isTemplate(name string) bool { return strings.HasSuffix(name, ".gotmpl") }

func (c *conversion) refuseTemplate(at place, name, hint string) {
	c.refuse(at, name+" is a template that helmfile has not rendered", hint)
}

// repositoriesOf returns one for each that the helmfile declares.
func (r *reader) repositoriesOf(h *helmfile) (all []fetch.Repository) {
	for i, fields := range h.Repositories {
		var repo builtRepository
		at := h.at.key("repositories").item(i)
		r.decodeBuilt(fields, &repo, at)
		r.refuseReferences(fields, at)
		if repo.OCI && !fetch.IsOCI(repo.URL) {
			repo.URL = "oci://" + repo.URL
		}
		// As in helmfile, the login of "my-charts" may be in MY_CHARTS_USERNAME and MY_CHARTS_PASSWORD.
		variable := strings.ToUpper(strings.ReplaceAll(repo.Name, "-", "_"))
		all = append(all, fetch.Repository{
			Name: repo.Name, URL: repo.URL,
			Username: cmp.Or(repo.Username, os.Getenv(variable+"_USERNAME")), Password: cmp.Or(repo.Password, os.Getenv(variable+"_PASSWORD")),
			CAFile: h.path(repo.CAFile), CertFile: h.path(repo.CertFile), KeyFile: h.path(repo.KeyFile),
			Insecure: repo.SkipTLSVerify, PassCredentialsAll: repo.PassCredentials, PlainHTTP: repo.PlainHTTP,
		})
	}
	return all
}
