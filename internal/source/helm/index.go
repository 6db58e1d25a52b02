package helm

import (
	"bytes"
	"errors"
	"net/url"
	"slices"

	yaml2 "go.yaml.in/yaml/v2"

	"dunnage.dev/dunnage/internal/source/fetch"
)

// indexEntry is one version of a chart in a repository's index.
type indexEntry struct {
	Version, Digest string
	URLs            []string
}

// pick returns the address and the SHA-256 sum that an index gives for a chart.
func pick(data []byte, base *url.URL, ref Reference) (*url.URL, string, error) {
	entries, err := entriesOf(data, ref.Name)
	if err != nil {
		return nil, "", err
	}
	entries = slices.DeleteFunc(entries, func(e indexEntry) bool { return len(e.URLs) == 0 })
	if len(entries) == 0 {
		return nil, "", errors.New("the index has no such chart")
	}
	versions := make([]string, len(entries))
	for i, e := range entries {
		versions[i] = e.Version
	}
	i, err := fetch.Highest(versions, ref.Version)
	if err != nil {
		return nil, "", err
	}
	location, err := base.Parse(entries[i].URLs[0])
	if err != nil {
		return nil, "", errors.New("the index gives an address that is not a URL")
	}
	if location.Host == base.Host && location.RawQuery == "" {
		location.RawQuery = base.RawQuery // It may contain a token.
	}
	return location, entries[i].Digest, nil
}

// entriesOf parses only the chart's own lines where it can. A whole index of many megabytes takes far more memory as YAML nodes.
func entriesOf(data []byte, chart string) ([]indexEntry, error) {
	var index struct{ Entries map[string][]indexEntry }
	if yaml2.Unmarshal(excerpt(data, chart), &index) == nil && len(index.Entries[chart]) > 0 {
		return index.Entries[chart], nil
	}
	index.Entries = nil
	if yaml2.Unmarshal(data, &index) != nil || index.Entries == nil {
		return nil, errors.New("its index.yaml is not the index of a chart repository")
	}
	return index.Entries[chart], nil
}

// excerpt returns an index with one chart, if it is laid out as "helm repo index" writes it.
func excerpt(data []byte, chart string) (kept []byte) {
	var inEntries, inChart bool
	for line := range bytes.Lines(data) {
		text := bytes.TrimSpace(line)
		indent := len(line) - len(bytes.TrimLeft(line, " "))
		switch {
		case len(text) == 0 || text[0] == '#':
		case indent == 0:
			inEntries, inChart = string(text) == "entries:", false
		case indent == 2 && text[0] != '-':
			inChart = inEntries && string(text) == chart+":"
		}
		if inChart {
			kept = append(kept, line...)
		}
	}
	return append([]byte("entries:\n"), kept...)
}
