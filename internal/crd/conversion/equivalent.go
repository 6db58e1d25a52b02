package conversion

import (
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
	"time"

	"dunnage.dev/dunnage/internal/object/fields"
)

// equivalent reports whether two scalars are spellings of one value. A converter that decodes into Go types
// writes "60s" back as "1m0s", and "0.5" as "500m".
func equivalent(a, b any) bool {
	x, y := text(a), text(b)
	if x == y {
		return true
	}
	for _, same := range []func(x, y string) bool{sameWords, sameQuantity, sameDuration, sameTime, sameJSON} {
		if same(x, y) {
			return true
		}
	}
	return false
}

// text makes 80, 80.0 and "80" alike.
func text(value any) string {
	if s, ok := value.(string); ok {
		return s
	}
	data, _ := json.Marshal(value) // It came from JSON.
	return string(data)
}

func sameWords(x, y string) bool {
	return strings.EqualFold(strings.TrimSpace(x), strings.TrimSpace(y))
}

// sameQuantity needs a unit on one side, because the version "1.10" is not the version "1.1".
func sameQuantity(x, y string) bool {
	if isNumber(x) && isNumber(y) {
		return false
	}
	a, isA := fields.AsQuantity(x)
	b, isB := fields.AsQuantity(y)
	return isA && isB && a.Cmp(b) == 0
}

func isNumber(s string) bool {
	_, err := strconv.ParseFloat(s, 64)
	return err == nil
}

func sameDuration(x, y string) bool {
	a, errA := time.ParseDuration(x)
	b, errB := time.ParseDuration(y)
	return errA == nil && errB == nil && a == b
}

// sameTime goes by seconds, which is all that a metav1.Time keeps.
func sameTime(x, y string) bool {
	a, errA := time.Parse(time.RFC3339, x)
	b, errB := time.Parse(time.RFC3339, y)
	return errA == nil && errB == nil && a.Unix() == b.Unix()
}

func sameJSON(x, y string) bool {
	var a, b map[string]any
	return json.Unmarshal([]byte(x), &a) == nil && json.Unmarshal([]byte(y), &b) == nil && reflect.DeepEqual(a, b)
}

// isZero reports whether omitempty leaves a scalar out.
func isZero(value any) bool { return value == nil || reflect.ValueOf(value).IsZero() }
