package manifest

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/plan"
)

const quoteHint = "Put it in quotes if it is meant as text."

// badValue is a value that a Kubernetes object cannot contain.
type badValue struct {
	path        string
	code        plan.Code
	cause, hint string
}

// under prefixes the path with the key or index of the enclosing value.
func (e *badValue) under(step string) *badValue {
	e.path = step + e.path
	return e
}

// converter gives parsed YAML the types that it has after kubectl converts it to JSON, and measures its size and depth.
// sigs.k8s.io/yaml would do the first, but it has no limits, and its errors quote values and name no field.
type converter struct {
	keepFloats bool // JSON tells 1.0 from 1, and YAML read by kubectl does not.
	size       int64
}

func (c *converter) convert(value any, depth int) (any, *badValue) {
	c.size++
	if depth > limit.ValueDepth {
		return nil, &badValue{code: code.LimitExceeded, cause: tooDeep(), hint: "Flatten the structure."}
	}
	switch v := value.(type) {
	case string:
		c.size += int64(len(v))
		if !utf8.ValidString(v) {
			return nil, &badValue{
				code: code.InvalidSyntax, cause: "a !!binary value is not UTF-8 text", hint: "Remove the tag, to keep the value as base64.",
			}
		}
	case int:
		return int64(v), nil
	case uint64:
		return float64(v), nil
	case float64:
		return c.float(v)
	case time.Time:
		return v.Format(time.RFC3339Nano), nil
	case []any:
		for i, item := range v {
			var err *badValue
			if v[i], err = c.convert(item, depth+1); err != nil {
				return nil, err.under("[" + strconv.Itoa(i) + "]")
			}
		}
	case map[string]any:
		for key, item := range v {
			if _, err := c.convert(item, depth+1); err != nil {
				return nil, err.under("[" + key + "]")
			}
		}
	case map[any]any:
		return c.mapping(v, depth)
	}
	return value, nil
}

func tooDeep() string {
	return fmt.Sprintf("values are nested deeper than the limit of %d", limit.ValueDepth)
}

func (c *converter) float(v float64) (any, *badValue) {
	if math.IsInf(v, 0) || math.IsNaN(v) {
		return nil, &badValue{code: code.InvalidSyntax, cause: "a number is not finite", hint: quoteHint}
	}
	if whole, err := strconv.ParseInt(strconv.FormatFloat(v, 'f', -1, 64), 10, 64); err == nil && !c.keepFloats {
		return whole, nil
	}
	return v, nil
}

func (c *converter) mapping(in map[any]any, depth int) (any, *badValue) {
	out := make(map[string]any, len(in))
	for k, item := range in {
		key, ok := keyText(k)
		if !ok {
			return nil, &badValue{code: code.InvalidSyntax, cause: "a key is empty, null or out of range", hint: quoteHint}
		}
		// Text that is copied from a web page may be indented with these. YAML would silently read the key one level up.
		if strings.HasPrefix(key, "\u00a0") {
			return nil, &badValue{
				path: "[" + key + "]", code: code.InvalidSyntax,
				cause: "a key is indented with no-break spaces", hint: "Replace the no-break spaces (U+00A0) with plain ones.",
			}
		}
		if _, taken := out[key]; taken {
			return nil, &badValue{
				path: "[" + key + "]", code: code.DuplicateKey,
				cause: fmt.Sprintf("the key %q is given twice, with and without quotes", key), hint: duplicateHint,
			}
		}
		c.size += int64(len(key))
		value, err := c.convert(item, depth+1)
		if err != nil {
			return nil, err.under("[" + key + "]")
		}
		out[key] = value
	}
	return out, nil
}

// keyText returns a key as JSON has it.
func keyText(key any) (string, bool) {
	switch k := key.(type) {
	case string:
		return k, true
	case int, int64, bool:
		return fmt.Sprint(k), true
	case float64:
		return strconv.FormatFloat(k, 'g', -1, 32), !math.IsInf(k, 0) && !math.IsNaN(k)
	}
	return "", false
}
