package schema

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/json"
)

func transition(what, from, to string) string {
	return what + " " + cmp.Or(oneLine(from), "none") + " -> " + cmp.Or(oneLine(to), "none")
}

func sign(added bool) string {
	if added {
		return "+ "
	}
	return "- "
}

// oneLine puts text, such as a CEL rule, on one line.
func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func number[T int64 | float64](n *T) string {
	switch n := any(n).(type) {
	case *int64:
		if n != nil {
			return strconv.FormatInt(*n, 10)
		}
	case *float64:
		if n != nil {
			return strconv.FormatFloat(*n, 'f', -1, 64)
		}
	}
	return ""
}

// canonical returns the same text for the same value, however it was spelled.
// No value and null, which the server takes for none, give the empty string.
func canonical(value *apiextensionsv1.JSON) string {
	if value == nil {
		return ""
	}
	var decoded any
	if err := json.Unmarshal(value.Raw, &decoded); err != nil {
		return string(value.Raw)
	}
	return encode(decoded)
}

func encode(value any) string {
	if value == nil {
		return ""
	}
	data, err := json.Marshal(value)
	if err != nil {
		return fmt.Sprint(value)
	}
	return string(data)
}

func enumOf(n node) []string {
	var values []string
	for i := range n.Enum {
		values = append(values, cmp.Or(canonical(&n.Enum[i]), "null"))
	}
	return values
}
