// Package helm loads and renders Helm charts. It uses Helm's library only to parse and render, never to reach a cluster.
package helm

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	helmarchive "helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/ignore"

	"dunnage.dev/dunnage/internal/fileio"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/archive"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/form"
	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/internal/source/manifest"
)

var (
	packedChart = regexp.MustCompile(`^(charts/[^/]+/)*charts/[^/_.][^/]*\.tgz$`)
	// The files that Helm reads as text. The others may be anything.
	textFile = regexp.MustCompile(`^(charts/[^/]+/)*(templates/.*|(Chart|values|requirements)\.(yaml|lock)|values\.schema\.json)$`)
)

// Chart is a chart with all of its dependencies.
type Chart struct {
	*chart.Metadata
	// Location is the name of the chart's folder or archive.
	Location string
	// files are those of the chart, and of each dependency in a folder under charts/.
	files []folder.File
	// The schemas that the chart refers to come through the fetcher. If onDisk is set, the chart is the user's own,
	// and they may also come from disk.
	fetcher *fetch.Fetcher
	onDisk  bool
}

// Load reads the chart in a folder, and fetches the dependencies that it lacks.
func Load(ctx context.Context, dir folder.Path, fetcher *fetch.Fetcher) (*Chart, error) {
	r := reader{fetcher: fetcher, tally: limit.Tally{Source: dir.Name}}
	return r.chart(ctx, dir, 0)
}

// reader counts a chart and its dependencies as one source.
type reader struct {
	fetcher *fetch.Fetcher
	tally   limit.Tally
}

func (r *reader) chart(ctx context.Context, dir folder.Path, depth int) (*Chart, error) {
	if !dir.Has(form.ChartFile) {
		return nil, refusal.New(code.InvalidSource, dir.Name, "is not a chart: it has no "+form.ChartFile, "Check the location.")
	}
	keep, err := helmignore(dir)
	if err != nil {
		return nil, err
	}
	files, err := folder.Files(ctx, dir, &r.tally, keep)
	if err != nil {
		return nil, err
	}
	c := &Chart{Location: dir.Name, fetcher: r.fetcher, onDisk: dir.Root == ""}
	if c.files, err = r.expand(files, depth); err != nil {
		return nil, err
	}
	parsed, err := c.parse()
	if err != nil {
		return nil, err
	}
	c.Metadata = parsed.Metadata
	for i, missing := range missingDependencies(parsed) {
		dependency, err := r.dependency(ctx, dir, missing, depth+1)
		if err != nil {
			return nil, err
		}
		c.files = append(c.files, below(fmt.Sprintf("charts/%s-%s.%d", dependency.Name, dependency.Version, i), dependency.files)...)
	}
	return c, nil
}

// helmignore returns the filter of a chart's .helmignore. The rules of a packed chart are ignored: they were
// applied when it was packed, and would now exclude the files of its dependencies too.
func helmignore(dir folder.Path) (folder.Filter, error) {
	var text []byte
	if file := dir.Join(ignore.HelmIgnore); file.IsFile() && !dir.Packed {
		data, err := file.Read()
		if err != nil {
			return nil, err
		}
		text = fileio.Text(data)
	}
	rules, err := ignore.Parse(bytes.NewReader(text))
	if err != nil {
		return nil, refusal.Explained(code.InvalidSource, dir.Join(ignore.HelmIgnore).Name, "has a bad pattern", err.Error(), "Correct it.")
	}
	rules.AddDefaults()
	return func(rel string, info fs.FileInfo) bool { return path.Base(rel) != ".git" && !rules.Ignore(rel, info) }, nil
}

// expand unpacks the archives under charts/, which Helm would do without a
// limit on their total size, and normalizes the text files.
func (r *reader) expand(files []folder.File, depth int) ([]folder.File, error) {
	if depth > limit.Nesting {
		return nil, limit.Exceeded(r.tally.Source,
			"has charts nested deeper than the limit of %d, or a chart that depends on itself", limit.Nesting)
	}
	var out []folder.File
	for _, f := range files {
		if !packedChart.MatchString(f.Rel) {
			if isSettings(f.Rel) {
				if err := manifest.CheckBounds(manifest.File{Name: folder.Below(r.tally.Source, f.Rel), Data: f.Data}); err != nil {
					return nil, err
				}
			}
			out = append(out, folder.File{Rel: f.Rel, Data: normalized(f)})
			continue
		}
		inner, err := r.unpack(f)
		if err == nil {
			inner, err = r.expand(inner, depth+1)
		}
		if err != nil {
			return nil, err
		}
		out = append(out, below(f.Rel+".d", inner)...)
	}
	return out, nil
}

// isSettings reports whether Helm parses a file as YAML when it loads the chart.
func isSettings(rel string) bool {
	return textFile.MatchString(rel) && path.Ext(rel) != ".json" && !templateFile.MatchString(rel)
}

// normalized returns a text file as UTF-8 with Unix line endings. Any other file may be binary.
func normalized(f folder.File) []byte {
	if !textFile.MatchString(f.Rel) {
		return bytes.TrimPrefix(f.Data, []byte("\ufeff")) // Helm drops this mark from every file, so .Files.Get never sees it.
	}
	return withUnixLines(fileio.Text(f.Data))
}

// withUnixLines copies a text only if it has to.
func withUnixLines(text []byte) []byte {
	if bytes.IndexByte(text, '\r') < 0 {
		return text
	}
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
}

func (r *reader) unpack(packed folder.File) (files []folder.File, err error) {
	err = archive.Each(bytes.NewReader(packed.Data), r.tally.Source+"/"+packed.Rel, func(e archive.Entry) error {
		rel, err := archive.Admit(e, &r.tally)
		_, rel, inFolder := strings.Cut(rel, "/")
		if err != nil || !inFolder || e.Type.IsDir() {
			return err
		}
		if e.Type != 0 || e.Link != "" {
			return refusal.New(code.UnsafePath, r.tally.Source+"/"+packed.Rel, fmt.Sprintf("%q is not a regular file", e.Path),
				"Pack the chart with 'helm package'.")
		}
		data, err := io.ReadAll(e.Body)
		files = append(files, folder.File{Rel: rel, Data: data})
		return err
	})
	return files, err
}

func below(dir string, files []folder.File) []folder.File {
	moved := slices.Clone(files)
	for i := range moved {
		moved[i].Rel = dir + "/" + moved[i].Rel
	}
	return moved
}

// parse returns a new copy of the chart, since rendering changes it.
func (c *Chart) parse() (*chart.Chart, error) {
	files := make([]*helmarchive.BufferedFile, len(c.files))
	for i, f := range c.files {
		files[i] = &helmarchive.BufferedFile{Name: f.Rel, Data: f.Data}
	}
	parsed, err := loader.LoadFiles(files)
	if err == nil {
		return parsed, nil
	}
	for _, f := range c.files { // Our own parser names the file and the line.
		if !isSettings(f.Rel) {
			continue
		}
		_, findings := manifest.ParseSettings(manifest.File{Name: folder.Below(c.Location, f.Rel), Data: f.Data, LastKeyWins: true})
		if findings.Refused() {
			return nil, refusal.First(findings)
		}
	}
	return nil, refusal.Explained(code.InvalidSource, c.Location, "is not a valid chart", err.Error(),
		"Correct the chart; 'helm lint' tells more.")
}

// Pack returns the chart as "helm package" would, with its dependencies.
func (c *Chart) Pack() ([]byte, error) { return archive.Pack(below(c.Name, c.files)) }
