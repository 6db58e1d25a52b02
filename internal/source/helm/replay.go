package helm

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"

	"dunnage.dev/dunnage/internal/source/generated"
	"dunnage.dev/dunnage/internal/source/renewal"
)

// unrepeatable are the template functions whose result depends on chance or on the clock.
const unrepeatable = `ago|bcrypt|encryptAES|genCA|genCAWithKey|genPrivateKey|genSelfSignedCert|genSelfSignedCertWithKey|` +
	`genSignedCert|genSignedCertWithKey|htpasswd|now|randAlpha|randAlphaNum|randAscii|randBytes|randInt|randNumeric|shuffle|uuidv4`

// dropExpiring forgets the certificates that are in the last third of their life, and all certificates if a CA is among those.
func dropExpiring(d generated.Results, now time.Time) {
	due, caIsDue := map[string]bool{}, false
	for key, result := range d {
		var pair struct{ Cert string }
		if json.Unmarshal(result, &pair) != nil {
			continue
		}
		if c := renewal.Parse([]byte(pair.Cert)); c != nil {
			due[key] = renewal.Due(c, now)
			if c.IsCA && due[key] {
				caIsDue = true
			}
		}
	}
	for key := range due {
		if due[key] || caIsDue {
			delete(d, key)
		}
	}
}

// replay gives one rendering the cached results of earlier ones. A call that has none is made, and its result cached.
type replay struct {
	results generated.Results
	// calls are those that the templates have made, each once.
	calls  []generated.Call
	called map[string]bool
	frames []*frame
}

// frame is one execution of a template file.
type frame struct {
	file    string
	context uintptr
	calls   map[string]int
	// blocks are the branches that lead to what is being executed.
	blocks []block
}

// funcs returns the functions for templates that markSites has changed.
func (r *replay) funcs(sites []site) template.FuncMap {
	r.frames, r.called = []*frame{{calls: map[string]int{}}}, map[string]bool{}
	funcs := template.FuncMap{enterFunc: r.enter, leaveFunc: r.leave, "keys": sortedKeys, "values": sortedValues}
	funcs[enterBlockFunc] = func(id string) string { return r.enterBlock(block{id: id}) }
	funcs[enterItemFunc] = func(id string, key, item any) string {
		return r.enterBlock(block{id: id, isLoop: true, key: key, item: item})
	}
	funcs[leaveBlockFunc] = r.leaveBlocks
	originals := sprig.TxtFuncMap()
	for name, original := range originals {
		if isUnrepeatable(name) { // For text that reaches "tpl" from the values.
			funcs[name] = r.wrap(site{Name: name, Alias: name}, original)
		}
	}
	for _, s := range sites {
		funcs[s.Alias] = r.wrap(s, originals[s.Name])
	}
	return funcs
}

// enter starts a file. A file that another includes with the same context, as for a checksum annotation,
// gets the same random results as when it is rendered itself.
func (r *replay) enter(file string, context any) string {
	top := r.frames[len(r.frames)-1]
	fields, isOutermost := reflect.ValueOf(context), len(r.frames) == 1
	startsFrame := false
	if fields.Kind() == reflect.Map {
		startsFrame = isOutermost || fields.Pointer() == top.context
	}
	if startsFrame {
		var chart any
		if about := fields.MapIndex(reflect.ValueOf("Template")); about.IsValid() {
			chart = about.Elem().MapIndex(reflect.ValueOf("BasePath")) // It tells the aliases of one chart apart.
		}
		top = &frame{file: fmt.Sprint(chart, "/", file), context: fields.Pointer(), calls: map[string]int{}}
	}
	r.frames = append(r.frames, top)
	return ""
}

func (r *replay) leave() string {
	r.frames = r.frames[:len(r.frames)-1]
	return ""
}

func (r *replay) enterBlock(b block) string {
	top := r.frames[len(r.frames)-1]
	top.blocks = append(top.blocks, b)
	return ""
}

func (r *replay) leaveBlocks(count int) string {
	top := r.frames[len(r.frames)-1]
	top.blocks = top.blocks[:max(0, len(top.blocks)-count)]
	return ""
}

// placeOf returns the place of the call that a site is making.
func (f *frame) placeOf(s site) (place generated.Place) {
	short := func(text []byte) string { return fmt.Sprintf("%.8x", sha256.Sum256(text)) }
	path := fmt.Sprint(f.file, "\x00", s.Alias)
	var items []any
	for _, b := range f.blocks {
		path += "\x00" + b.id
		if b.isLoop {
			name, sure := b.name()
			items, place.Unnamed = append(items, name), place.Unnamed || !sure
		}
	}
	if len(items) > 0 {
		encoded, _ := json.Marshal(items) // Items that JSON cannot express are told apart by their number alone.
		place.Items = short(encoded)
	}
	if s.Alias != s.Name {
		f.calls[path+place.Items]++
		place.Site = short(fmt.Append(nil, path, "\x00", f.calls[path+place.Items]))
	}
	return place
}

// wrap returns a function of the same type as original, which returns a value and perhaps an error.
func (r *replay) wrap(s site, original any) any {
	call := reflect.ValueOf(original)
	return reflect.MakeFunc(call.Type(), func(args []reflect.Value) []reflect.Value {
		key := r.record(s, args)
		if _, cached := r.results[key]; !cached {
			results := call.Call(withSigningKey(args))
			if len(results) > 1 && !results[1].IsNil() {
				return results
			}
			r.results[key], _ = json.Marshal(results[0].Interface()) // Text, a number, a time or a certificate.
		}
		// The first result goes through JSON too, so that it prints as the later ones do.
		result := reflect.New(call.Type().Out(0))
		if json.Unmarshal(r.results[key], result.Interface()) != nil {
			return call.Call(args)
		}
		return []reflect.Value{result.Elem(), reflect.Zero(reflect.TypeFor[error]())}[:call.Type().NumOut()]
	}).Interface()
}

// record notes a call, and returns the key of its result.
func (r *replay) record(s site, args []reflect.Value) string {
	top := r.frames[len(r.frames)-1]
	text := s.Alias
	for _, arg := range args {
		text += fmt.Sprintf("\x00%v", arg)
	}
	top.calls[text]++
	number := top.calls[text]
	keyOf := func(number int) string {
		return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Append(nil, top.file, "\x00", text, "\x00", number)))
	}
	call := generated.Call{Key: keyOf(number), NextKey: keyOf(number + 1), Repeated: number > 1, Place: top.placeOf(s), Func: s.Name}
	for _, arg := range args {
		encoded, _ := json.Marshal(arg.Interface()) // Only texts, numbers and certificates are read back.
		call.Args = append(call.Args, encoded)
	}
	if !r.called[call.Key] {
		r.called[call.Key], r.calls = true, append(r.calls, call)
	}
	return call.Key
}

// withSigningKey puts a throwaway CA in the place of one whose key is lost, so that the rendering can go on.
// Package generated then finds the certificate that the real CA has signed, or else replaces that CA.
func withSigningKey(args []reflect.Value) []reflect.Value {
	args = slices.Clone(args)
	for i, arg := range args {
		isCA := arg.Kind() == reflect.Struct && arg.FieldByName("Key").IsValid()
		if isCA && arg.FieldByName("Key").String() == generated.LostKey {
			genCA := reflect.ValueOf(sprig.TxtFuncMap()["genCA"])
			args[i] = genCA.Call([]reflect.Value{reflect.ValueOf("throwaway"), reflect.ValueOf(1)})[0]
		}
	}
	return args
}

// sortedKeys and sortedValues replace functions whose order is that of a Go map.
func sortedKeys(dicts ...map[string]any) []string {
	keys := []string{}
	for _, dict := range dicts {
		keys = append(keys, slices.Sorted(maps.Keys(dict))...)
	}
	return keys
}

func sortedValues(dict map[string]any) []any {
	values := []any{}
	for _, key := range sortedKeys(dict) {
		values = append(values, dict[key])
	}
	return values
}
