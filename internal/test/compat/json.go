package compat

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"
)

const module = "dunnage.dev/dunnage"

// JSON notes the form in which a value's type is written: a subject for each object in it,
// with "name:type" for each field. A public type is a subject of its own, under its Go name.
func (s Surface) JSON(subject string, value any) {
	s.Add(subject, s.typeOf(subject, reflect.TypeOf(value), nil))
}

// Input is JSON for a file that users write. A field that Dunnage would leave out in writing it is read all the same.
func (s Surface) Input(subject string, value any) {
	written := Surface{}
	written.JSON(subject, value)
	for path, facts := range written {
		for _, fact := range facts {
			s.Add(path, strings.Replace(fact, "?:", ":", 1))
		}
	}
}

func (s Surface) typeOf(path string, t reflect.Type, within []reflect.Type) string {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return s.typeOf(path, t.Elem(), within)
	case t == reflect.TypeFor[time.Time]():
		return "time"
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]()):
		return "custom"
	case t == reflect.TypeFor[[]byte]():
		return "base64"
	case kind == reflect.Slice:
		return "[]" + s.typeOf(path+"[]", t.Elem(), within)
	case kind == reflect.Map:
		return "map:" + s.typeOf(path+"[]", t.Elem(), within)
	case reflect.Zero(t).CanInt(), reflect.Zero(t).CanUint():
		return "integer"
	case kind != reflect.Struct:
		return kind.String()
	case slices.Contains(within, t):
		return "recursive"
	case isPublic(t) && !promisedByPath(t):
		s.fields(t.String(), t, append(within, t))
		return t.String()
	case t.PkgPath() == "" || strings.HasPrefix(t.PkgPath(), module):
		s.fields(path, t, append(within, t))
	}
	return "object" // The fields of a Kubernetes type are Kubernetes' to keep.
}

func (s Surface) fields(path string, t reflect.Type, within []reflect.Type) {
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		inner := field.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		if field.Anonymous && name == "" {
			s.fields(path, inner, within)
			continue
		}
		if !field.IsExported() || name == "-" {
			continue
		}
		name = cmp.Or(name, field.Name)
		separator := ":"
		if strings.Contains(options, "omit") || inner != field.Type {
			separator = "?:"
		}
		s.Add(path, name+separator+s.typeOf(path+" ."+name, field.Type, within))
	}
}

func isPublic(t reflect.Type) bool {
	return t.PkgPath() == module+"/plan" || t.PkgPath() == module+"/bundle"
}

// promisedByPath reports whether a type's JSON was promised before the type became public. Its promises name paths, and not the type.
func promisedByPath(t reflect.Type) bool {
	return slices.Contains([]string{"BackupInfo", "BackupKind", "RestorePlan", "RestoreKind", "Restored", "MigratedCRD"}, t.Name())
}
