package helm

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"
	kjson "sigs.k8s.io/json"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/source/manifest"
	"dunnage.dev/dunnage/plan"
)

var (
	leadingKey = regexp.MustCompile(`^[\w.\[\]\\/-]+=`)
	keyIndex   = regexp.MustCompile(`^(negative|index of|value name nested level)`)
)

// Values are a chart's values, or a part of them. In JSON they keep whole
// numbers apart from others, since a template prints the two differently.
type Values map[string]any

// MarshalJSON writes every float with an exponent.
func (v Values) MarshalJSON() ([]byte, error) {
	return json.Marshal(mapLeaves(map[string]any(v), func(leaf any) any {
		if f, ok := leaf.(float64); ok {
			return json.Number(strconv.FormatFloat(f, 'e', -1, 64))
		}
		return leaf
	}))
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (v *Values) UnmarshalJSON(data []byte) error {
	return kjson.UnmarshalCaseSensitivePreserveInts(data, (*map[string]any)(v))
}

// mapLeaves returns a deep copy of value, with each leaf passed through change.
func mapLeaves(value any, change func(any) any) any {
	switch v := value.(type) {
	case map[string]any:
		out := make(map[string]any, len(v))
		for key, item := range v {
			out[key] = mapLeaves(item, change)
		}
		return out
	case []any:
		out := make([]any, len(v))
		for i, item := range v {
			out[i] = mapLeaves(item, change)
		}
		return out
	}
	return change(value)
}

// With returns a deep copy of v, with other merged over it.
func (v Values) With(other Values) Values {
	return mapLeaves(loader.MergeMaps(v, other), func(leaf any) any { return leaf }).(map[string]any)
}

// Without returns the values that other does not set.
func (v Values) Without(other Values) Values {
	rest := Values{}
	for key, value := range v {
		theirs, set := other[key]
		inner, isMap := value.(map[string]any)
		theirInner, theirsIsMap := theirs.(map[string]any)
		if !set {
			rest[key] = value
		} else if isMap && theirsIsMap {
			rest[key] = map[string]any(Values(inner).Without(theirInner))
		}
	}
	return rest
}

// FromYAML returns parsed YAML as Helm reads a values file, in which every number is a float.
func FromYAML(fields map[string]any) Values {
	return mapLeaves(fields, func(leaf any) any {
		if whole, ok := leaf.(int64); ok {
			return float64(whole)
		}
		return leaf
	}).(map[string]any)
}

// ParseValues reads a values file.
func ParseValues(name string, data []byte) (Values, plan.Findings) {
	documents, findings := manifest.ParseSettings(manifest.File{Name: name, Data: data, LastKeyWins: true})
	values := Values{}
	for _, d := range documents {
		values = values.With(FromYAML(d.Fields))
	}
	return values, findings
}

// Overrides are the values that the command line gives, in Helm's order of precedence.
type Overrides struct {
	// Files are the merged values files, or nil if there is none.
	Files                            Values
	JSON, Set, String, File, Literal []string
	// Read returns the content of a file that File names.
	Read func(name string) ([]byte, error)
	// Reuse starts from the overrides of the last run, and Reset drops them.
	Reuse, Reset bool
}

// resolve returns the overrides of this run, given those of the last.
func (o Overrides) resolve(before Values, chart string) (Values, error) {
	values := Values{}
	if o.Reuse {
		values = before
	}
	values, err := o.SetIn(values.With(o.Files))
	if err != nil || o.Reuse || o.Reset || o.Files != nil {
		return values, err
	}
	dropped := droppedKeys(before, values, "")
	if len(dropped) == 0 {
		return values, nil
	}
	summary := fmt.Sprintf("the installed release has values that this run does not set: %d in all", len(dropped))
	refused := refusal.New(code.ValuesDropped, chart, summary, "")
	refused.Finding = remedy.Offer(refused.Finding, remedy.Do("Pass them again"),
		remedy.Set("Or keep them", remedy.ReuseValues, ""), remedy.Set("Or drop them", remedy.ResetValues, ""))
	refused.Finding.Details = tally.First(dropped)
	return nil, refused
}

// Keys returns the keys that the --set family sets. It reads no file, so a value may be a placeholder.
func (o Overrides) Keys() Values {
	o.Read = func(string) ([]byte, error) { return nil, nil }
	values, _ := o.SetIn(Values{}) // Chart.Release reports a bad flag.
	return values
}

func droppedKeys(before, now map[string]any, prefix string) (keys []string) {
	for _, key := range slices.Sorted(maps.Keys(before)) {
		value, set := now[key]
		inner, wasMap := before[key].(map[string]any)
		innerNow, isMap := value.(map[string]any)
		replacedByLeaf := set && !isMap
		if wasMap && !replacedByLeaf {
			keys = append(keys, droppedKeys(inner, innerNow, prefix+key+".")...)
		} else if !set {
			keys = append(keys, prefix+key)
		}
	}
	return keys
}

// SetIn applies the --set family to values, which it changes and returns.
func (o Overrides) SetIn(values Values) (Values, error) {
	var readErr error
	setJSON := func(text string, into map[string]any) error {
		if !strings.HasPrefix(strings.TrimSpace(text), "{") {
			return strvals.ParseJSON(text, into)
		}
		var object map[string]any
		err := json.Unmarshal([]byte(text), &object)
		maps.Copy(into, loader.MergeMaps(into, object))
		return err
	}
	setFile := func(text string, into map[string]any) error {
		return strvals.ParseIntoFile(text, into, func(name []rune) (any, error) {
			var data []byte
			data, readErr = o.Read(string(name))
			return string(data), readErr
		})
	}
	for _, flag := range []struct {
		name  string
		texts []string
		parse func(string, map[string]any) error
	}{
		{"--set-json", o.JSON, setJSON}, {"--set", o.Set, strvals.ParseInto}, {"--set-string", o.String, strvals.ParseIntoString},
		{"--set-file", o.File, setFile}, {"--set-literal", o.Literal, strvals.ParseLiteralInto},
	} {
		for _, text := range flag.texts {
			if err := flag.parse(text, values); readErr != nil {
				return nil, readErr
			} else if err != nil {
				return nil, badFlag(flag.name, text, err)
			}
		}
	}
	return values, nil
}

// badFlag names the key alone: the rest, which the parser's message may quote, may be a secret.
func badFlag(flag, text string, cause error) error {
	summary := "cannot be read as a key with a value, or does not fit the values given before it"
	if keyIndex.MatchString(cause.Error()) {
		summary = "has a key with an index or a depth that is out of range"
	}
	refused := refusal.New(code.InvalidValues, strings.TrimSpace(flag+" "+leadingKey.FindString(text)), summary, "")
	refused.Finding = remedy.Offer(refused.Finding, remedy.Do("Put a backslash before a comma in a value, or use a values file"),
		remedy.Set("Or pass the value as it is", remedy.SetLiteral, ""))
	return refused
}
