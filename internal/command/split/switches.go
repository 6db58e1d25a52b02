package split

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/helm"
)

var (
	valueReference = regexp.MustCompile(`(not\s+\(?\s*)?\$?\.Values\.([\w.]+)`)
	plainKey       = regexp.MustCompile(`^[\w-]+$`)
	negativeKey    = regexp.MustCompile(`(?i)skip|disable|exclude|omit`)
)

// valueSwitch is a value that may keep CRDs out of a chart's templates.
type valueSwitch struct {
	key string
	// off is the setting that would switch the CRDs off.
	off bool
	// named is set when the key, within its own chart, mentions CRDs.
	named bool
	// guards are the names of the CRDs that the value may switch off.
	guards sets.Set[string]
}

func (s valueSwitch) setting(to bool) string { return fmt.Sprintf("%s=%t", s.key, to) }

// switchesOf returns the candidates, the least likely first: the booleans that a
// CRD's template refers to, and those of its chart whose keys mention CRDs.
func switchesOf(ctx context.Context, dir string, crds []bundle.Object) ([]valueSwitch, error) {
	root, err := parseChart(ctx, dir)
	if err != nil {
		return nil, err
	}
	found := map[string]valueSwitch{}
	for _, crd := range crds {
		c, prefix, text := templateOf(root, strings.TrimPrefix(crd.Origin.File, folder.Below(dir, "")))
		defaults, err := util.CoalesceValues(c, nil)
		if err != nil {
			return nil, err
		}
		off := map[string]bool{}
		isBoolean := booleans(defaults, "")
		for key := range isBoolean {
			if isBoolean[key] && mentionsCRDs(key) {
				off[key] = negativeKey.MatchString(key)
			}
		}
		for _, match := range valueReference.FindAllStringSubmatch(text, -1) {
			// A key with no default may be a boolean that the parent sets.
			boolean, hasDefault := isBoolean[match[2]]
			mayBeBoolean := !hasDefault && mentionsCRDs(match[2])
			if boolean || mayBeBoolean {
				off[match[2]] = match[1] != "" || negativeKey.MatchString(match[2])
			}
		}
		for key, to := range off {
			s := valueSwitch{key: prefix + key, off: to, named: mentionsCRDs(key)}
			if strings.HasPrefix(key, "global.") {
				s.key = key
			}
			s.guards = found[s.key].guards.Union(sets.New(crd.GetName()))
			found[s.key] = s
		}
	}
	rank := map[bool]int{true: 1}
	return slices.SortedFunc(maps.Values(found), func(a, b valueSwitch) int {
		return cmp.Or(rank[a.named]-rank[b.named], strings.Compare(a.key, b.key))
	}), nil
}

func mentionsCRDs(key string) bool {
	key = strings.ToLower(key)
	return strings.Contains(key, "crd") || strings.Contains(key, "customresource")
}

func parseChart(ctx context.Context, dir string) (*chart.Chart, error) {
	var fetcher fetch.Fetcher
	defer fetcher.Close()
	whole, err := helm.Load(ctx, folder.Local(dir), &fetcher)
	if err != nil {
		return nil, err
	}
	packed, err := whole.Pack()
	if err != nil {
		return nil, err
	}
	return loader.LoadArchive(bytes.NewReader(packed))
}

// templateOf follows a template's path through the subcharts. It returns the
// chart that contains it, the prefix of that chart's values, and its text.
func templateOf(c *chart.Chart, path string) (_ *chart.Chart, prefix, text string) {
	for strings.HasPrefix(path, "charts/") {
		var alias string
		alias, path, _ = strings.Cut(strings.TrimPrefix(path, "charts/"), "/")
		name := alias
		if i := slices.IndexFunc(c.Metadata.Dependencies, func(d *chart.Dependency) bool { return d.Alias == alias }); i >= 0 {
			name = c.Metadata.Dependencies[i].Name
		}
		if i := slices.IndexFunc(c.Dependencies(), func(sub *chart.Chart) bool { return sub.Name() == name }); i >= 0 {
			c, prefix = c.Dependencies()[i], prefix+strings.ReplaceAll(alias, ".", `\.`)+"."
		}
	}
	for _, template := range c.Templates {
		if template.Name == path {
			text = string(template.Data)
		}
	}
	return c, prefix, text
}

// booleans says of each key that has a value whether that is a boolean.
func booleans(values map[string]any, prefix string) map[string]bool {
	all := map[string]bool{}
	for key, value := range values {
		if value == nil || !plainKey.MatchString(key) {
			continue
		}
		_, all[prefix+key] = value.(bool)
		if inner, ok := value.(map[string]any); ok {
			maps.Copy(all, booleans(inner, prefix+key+"."))
		}
	}
	return all
}

// search tries switches on a chart. whole is the bundle that the chart gives with none of them set.
type search struct {
	load  Loader
	whole *bundle.Bundle
}

// run returns the fewest switches that take the most CRDs away and no other
// object, and the names of those CRDs.
func (s search) run(ctx context.Context, candidates []valueSwitch) (switches []valueSwitch, gone sets.Set[string], _ error) {
	// Switches are first added and only then removed again, since one alone may have no effect, as with "or
	// .Values.crds.enabled .Values.installCRDs".
	for _, candidate := range candidates {
		trial := append(slices.Clone(switches), candidate)
		crds, harmless, err := s.try(ctx, trial)
		if err != nil {
			return nil, nil, err
		}
		if harmless && crds.IsSuperset(gone) {
			switches, gone = trial, crds
		}
	}
	for i := 0; i < len(switches); {
		trial := slices.Delete(slices.Clone(switches), i, i+1)
		crds, harmless, err := s.try(ctx, trial)
		if err != nil {
			return nil, nil, err
		}
		if harmless && crds.Equal(gone) {
			switches = trial
		} else {
			i++
		}
	}
	return switches, gone, nil
}

// try returns the CRDs that the switches take away, and whether every other object is still there.
func (s search) try(ctx context.Context, switches []valueSwitch) (gone sets.Set[string], harmless bool, _ error) {
	set := make([]string, len(switches))
	for i, sw := range switches {
		set[i] = sw.setting(sw.off)
	}
	b, _, err := s.load(ctx, set)
	if b == nil {
		return nil, false, err
	}
	before, beforeOthers := census(s.whole)
	after, afterOthers := census(b)
	return before.Difference(after), beforeOthers.Equal(afterOthers), nil
}

func census(b *bundle.Bundle) (templatedCRDs sets.Set[string], others sets.Set[bundle.Ref]) {
	templatedCRDs, others = sets.New[string](), sets.New[bundle.Ref]()
	for _, o := range b.Objects {
		if isTemplatedCRD(o) {
			templatedCRDs.Insert(o.GetName())
		} else if !meta.IsCRD(o.Ref()) {
			others.Insert(o.Ref())
		}
	}
	return templatedCRDs, others
}
