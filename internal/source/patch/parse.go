package patch

import (
	"encoding/json"
	"fmt"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/manifest"
	"dunnage.dev/dunnage/plan"
)

// FormatHint is the hint of a finding about the form of a patch.
const FormatHint = "docs/reference/sources.md has the forms of a patch."

// Patch is one strategic merge patch or one JSON patch, ready to apply.
type Patch struct {
	// Optional makes it a warning if the patch matches nothing, or does not fit an object.
	Optional bool

	// Exactly one of merge and operations is set.
	merge      map[string]any
	operations jsonpatch.Patch
	// text is the patch as JSON.
	text string
	// target is nil if a strategic merge patch names its object itself.
	target  *selector
	options Options
	// origin is the place that says which objects the patch is for, and locate gives the places within the patch.
	origin bundle.Origin
	locate func(field string) bundle.Origin
}

// Inline returns the patches in the text of an entry, which is written at origin.
func (s Spec) Inline(origin bundle.Origin) ([]Patch, error) {
	documents, findings := manifest.ParseValues(manifest.File{Name: origin.File, Data: []byte(s.Patch)})
	for _, f := range findings {
		if f.Severity == plan.Error {
			return nil, Refuse(origin, fmt.Sprintf("line %d of the patch %s", f.Origin.Line, f.Summary), f.Hint)
		}
	}
	for i := range documents {
		documents[i].Locate = func(string) bundle.Origin { return origin }
	}
	return s.With(documents, origin)
}

// With returns the patches in the documents of the file that an entry names. The entry is written at origin.
func (s Spec) With(documents []manifest.Value, origin bundle.Origin) (patches []Patch, _ error) {
	target, err := s.Target.compile()
	if err != nil {
		return nil, Refuse(origin, err.Error(), FormatHint)
	}
	documents = flatten(documents)
	if len(documents) == 0 {
		return nil, Refuse(origin, "the patch is empty", "Write the patch, or leave it out.")
	}
	if target != nil && len(documents) > 1 {
		return nil, Refuse(origin, "a patch with a target has several documents", "Give each document an entry of its own.")
	}
	for _, d := range documents {
		text, _ := json.Marshal(d.Content) // The parser gives only what JSON can express.
		p := Patch{text: string(text), target: target, origin: origin, locate: d.Locate}
		if target == nil {
			p.origin = d.Locate("")
		}
		if s.Options != nil {
			p.options = *s.Options
		}
		if err := p.take(d.Content); err != nil {
			return nil, err
		}
		patches = append(patches, p)
	}
	return patches, nil
}

// flatten replaces each document of the kind List with its items.
func flatten(documents []manifest.Value) (flat []manifest.Value) {
	for _, d := range documents {
		fields, _ := d.Content.(map[string]any)
		items, hasItems := fields["items"].([]any)
		if fields["kind"] != "List" || !hasItems {
			flat = append(flat, d)
			continue
		}
		for i, item := range items {
			locate := func(field string) bundle.Origin { return d.Locate(fmt.Sprintf("items[%d].%s", i, field)) }
			flat = append(flat, manifest.Value{Content: item, Locate: locate})
		}
	}
	return flat
}

func (p *Patch) take(content any) error {
	switch content := content.(type) {
	case map[string]any:
		return p.takeMerge(content)
	case []any:
		return p.takeOperations(content)
	}
	return Refuse(p.locate(""), "is neither a strategic merge patch nor a list of JSON patch operations", FormatHint)
}

func (p *Patch) takeMerge(fields map[string]any) error {
	p.merge = fields
	if manifest.IsEncrypted(fields) {
		return refusal.New(code.Encrypted, p.locate("").File, "the patch is encrypted by SOPS, and only a chart's values files are decrypted",
			"Pass the output of 'sops decrypt FILE' on standard input, as the patch -.")
	}
	if _, isMap := fields["metadata"].(map[string]any); !isMap && fields["metadata"] != nil {
		return Refuse(p.locate("metadata"), "the patch's metadata is not a map", FormatHint)
	}
	named := unstructured.Unstructured{Object: fields}
	namesAnObject := named.GetKind() != "" && named.GetName() != ""
	if p.target == nil && !namesAnObject {
		return Refuse(p.origin, "a strategic merge patch without a target needs its object's kind and metadata.name", FormatHint)
	}
	return nil
}

func (p *Patch) takeOperations(list []any) error {
	if p.target == nil {
		return Refuse(p.origin, "a JSON patch needs a target", "List it as '- {path: FILE, target: {kind: KIND, name: NAME}}'; "+FormatHint)
	}
	if len(list) == 0 {
		return Refuse(p.origin, "the patch is empty", "Write the patch, or leave it out.")
	}
	for i, item := range list {
		if fault := faultOfOperation(item); fault != "" {
			return Refuse(p.locate(fmt.Sprintf("[%d]", i)), fmt.Sprintf("operation %d of the JSON patch %s", i+1, fault), FormatHint)
		}
	}
	var err error
	if p.operations, err = jsonpatch.DecodePatch([]byte(p.text)); err != nil {
		return Refuse(p.origin, "is not a JSON patch", FormatHint)
	}
	return nil
}

func faultOfOperation(item any) string {
	fields, _ := item.(map[string]any)
	op, _ := fields["op"].(string)
	_, hasValue := fields["value"]
	switch {
	case !slices.Contains([]string{"add", "remove", "replace", "move", "copy", "test"}, op):
		return "needs an op: add, remove, replace, move, copy or test"
	case !isPointer(fields["path"]):
		return "needs a path such as /spec/replicas"
	case slices.Contains([]string{"add", "replace", "test"}, op) && !hasValue:
		return "needs a value"
	case slices.Contains([]string{"move", "copy"}, op) && !isPointer(fields["from"]):
		return "needs a from such as /spec/replicas"
	}
	return ""
}

func isPointer(value any) bool {
	text, isText := value.(string)
	if !isText {
		return false
	}
	return text == "" || text[0] == '/'
}

// Refuse returns the refusal of a patch that is written at origin.
func Refuse(origin bundle.Origin, summary, hint string) *refusal.Error {
	refused := refusal.New(code.InvalidPatch, "", summary, hint)
	refused.Finding.Origin = origin
	return refused
}
