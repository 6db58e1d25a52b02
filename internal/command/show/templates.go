package show

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/source/folder"
)

// FromTemplates returns those of a bundle's ordered objects, and then of its test hooks, that come from some files of its
// charts. A pattern is a path in a chart, such as "charts/db/templates/*.yaml". One that selects nothing is an error.
func FromTemplates(b *bundle.Bundle, ordered []bundle.Object, patterns []string) ([]bundle.Object, error) {
	details, err := provenance.DetailsOf(b)
	if err != nil {
		return nil, err
	}
	if len(details) == 0 {
		return nil, errors.New("a template is named, and no source is a Helm chart")
	}
	// The objects are selected by content, since identical copies from two templates have been merged in the ordered ones.
	selected, all := sets.New[string](), slices.Concat(b.Objects, details.Tests())
	for _, pattern := range patterns {
		glob := path.Clean(filepath.ToSlash(pattern))
		if _, err := path.Match(glob, ""); err != nil {
			return nil, fmt.Errorf("%q is not a path or a pattern: %w", pattern, err)
		}
		found := false
		for _, o := range all {
			if slices.ContainsFunc(details, func(chart provenance.ChartDetails) bool { return isFrom(o, chart, glob) }) {
				selected.Insert(record.Digest(o.Unstructured))
				found = true
			}
		}
		if !found {
			return nil, fmt.Errorf("no template %q of the chart gives an object with these values; name one as in templates/service.yaml", pattern)
		}
	}
	return slices.DeleteFunc(slices.Concat(ordered, details.Tests()), func(o bundle.Object) bool {
		return !selected.Has(record.Digest(o.Unstructured))
	}), nil
}

func isFrom(o bundle.Object, chart provenance.ChartDetails, glob string) bool {
	const placeholder = "\x00"
	prefix, suffix, _ := strings.Cut(folder.Below(chart.Location, placeholder), placeholder)
	inChart, isBelow := strings.CutPrefix(o.Origin.File, prefix)
	matches, _ := path.Match(glob, strings.TrimSuffix(inChart, suffix)) // The caller has checked the pattern.
	return isBelow && matches
}
