package live

import (
	"reflect"
	"time"
)

// footprint estimates how many bytes of memory a value keeps alive. Text that several fields share is counted for each.
func footprint(value any) int {
	return seenPointers{}.beyond(reflect.ValueOf(&value).Elem())
}

// seenPointers has the addresses that have been counted already.
type seenPointers map[uintptr]bool

// beyond returns the size of what a value refers to, without that of the value itself.
func (seen seenPointers) beyond(v reflect.Value) (size int) {
	switch v.Kind() {
	case reflect.String:
		return v.Len()
	case reflect.Pointer:
		if v.IsNil() || seen[v.Pointer()] {
			return 0
		}
		seen[v.Pointer()] = true
		return seen.whole(v.Elem())
	case reflect.Interface:
		if !v.IsNil() {
			return seen.whole(v.Elem())
		}
	case reflect.Slice:
		size = v.Cap() * int(v.Type().Elem().Size())
		for i := range v.Len() {
			size += seen.beyond(v.Index(i))
		}
	case reflect.Map:
		for entry := v.MapRange(); entry.Next(); {
			size += seen.whole(entry.Key()) + seen.whole(entry.Value())
		}
	case reflect.Struct:
		if v.Type() == reflect.TypeFor[time.Time]() {
			return 0 // Its zone belongs to the whole process.
		}
		for i := range v.NumField() {
			size += seen.beyond(v.Field(i))
		}
	}
	return size
}

func (seen seenPointers) whole(v reflect.Value) int { return int(v.Type().Size()) + seen.beyond(v) }
