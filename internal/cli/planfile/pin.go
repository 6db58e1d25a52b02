package planfile

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"dunnage.dev/dunnage/bundle"
)

// drawnValue replaces, in the digest, a value that differs at each load. No chart renders this text.
const drawnValue = "\x00drawn"

// Pin identifies the rendered objects of a bundle.
type Pin struct {
	// Digest is keyed if there are Seals, as there are in every file since format 2.
	Digest string `json:"digest"`
	Salt   string `json:"salt,omitempty"`
	Seals  []Seal `json:"seals,omitempty"`
	// Drawn names the fields that a chart generates anew at each load until it has been applied, such as a random key.
	// The digest covers the fact that they are generated, but not their values. So it changes if one of them is given a
	// fixed value.
	Drawn []string `json:"drawn,omitempty"`
}

// PinOf pins a bundle, given a second load of the same sources. Seal the pin before it is saved.
func PinOf(b, again *bundle.Bundle) (pin Pin, err error) {
	const unsteady = "the sources give other objects at each load, so no plan can stand for them"
	if len(b.Objects) != len(again.Objects) {
		return Pin{}, errors.New(unsteady)
	}
	sums := make([]string, len(b.Objects))
	for i, object := range b.Objects {
		content, steady := mask(object.Object, again.Objects[i].Object, "", func(field string) {
			pin.Drawn = append(pin.Drawn, drawnField(object.Ref(), field))
		})
		if !steady || object.Ref() != again.Objects[i].Ref() {
			return Pin{}, fmt.Errorf("%s: the name or the shape of %s varies", unsteady, object.Ref())
		}
		data, _ := json.Marshal(content) // It came from JSON.
		sums[i] = fmt.Sprintf("%x", sha256.Sum256(data))
	}
	slices.Sort(sums)
	slices.Sort(pin.Drawn)
	pin.Digest = fmt.Sprintf("sha256:%x", sha256.Sum256(fmt.Append(nil, sums, b.RuntimeKinds, b.RequiredKinds)))
	return pin, nil
}

// drawnField returns the entry of Pin.Drawn for a path, which starts with a dot.
func drawnField(ref bundle.Ref, path string) string {
	return fmt.Sprintf("%s: %s", ref, strings.TrimPrefix(path, "."))
}

// mask returns a copy of a in which drawnValue replaces each scalar that differs from b's, and passes the path of each
// to drawn. The result steady is false if a and b differ in their keys or in the length of a list.
func mask(a, b any, path string, drawn func(field string)) (masked any, steady bool) {
	if reflect.DeepEqual(a, b) {
		return a, true
	}
	switch a := a.(type) {
	case map[string]any:
		b, _ := b.(map[string]any)
		fields := map[string]any{}
		for key := range a {
			other, ok := b[key]
			fields[key], steady = mask(a[key], other, path+"."+key, drawn)
			if !ok || !steady {
				return nil, false
			}
		}
		return fields, len(a) > 0 && len(a) == len(b)
	case []any:
		b, _ := b.([]any)
		items := make([]any, len(a))
		for i := range min(len(a), len(b)) {
			items[i], steady = mask(a[i], b[i], path+"["+strconv.Itoa(i)+"]", drawn)
			if !steady {
				return nil, false
			}
		}
		return items, len(a) > 0 && len(a) == len(b)
	}
	drawn(path)
	return drawnValue, true
}
