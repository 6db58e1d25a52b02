// Package redact keeps secrets out of what Dunnage shows. The command line, the library, the controller,
// the console and a rehearsal all use it.
//
// It finds a secret in three ways. The place of a value may mark it, as the data of a Secret or an environment
// variable named DB_PASSWORD do. The text around it may mark it, as in a URL or a configuration file. Or it
// may be a value that was marked in one of those ways in any object that the Redactor has been given.
package redact

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/plan"
)

// Hidden is shown in the place of a secret.
const Hidden = "(hidden)"

// Redactor hides secrets. A nil Redactor knows no values, and hides what its place or the text around it marks.
// A Redactor is safe for concurrent use once nothing more is added to it.
type Redactor struct {
	showAll bool
	// evenCommon is set if values such as "admin" are searched for too.
	evenCommon bool
	// hasSecrets is set once any secret was added, even one that is too short to search for.
	hasSecrets bool
	known      index
	// whole has the encrypted values. Even one that is not searched for is hidden if it is the whole of a field.
	whole map[string]bool
	// digests are those of the secrets, by their first minDigestPrefix characters.
	digests map[string]string
	// names are those of the objects. A plan prints them anyway.
	names map[string]bool
}

// New returns a Redactor that knows the secrets of these objects.
func New(objects ...*unstructured.Unstructured) *Redactor {
	r := &Redactor{}
	r.Add(objects...)
	return r
}

// About returns a Redactor for a message about one object, given in any of its forms. In a message about a Secret,
// even a common word such as "admin" is likely to be a quotation of its data.
func About(forms ...*unstructured.Unstructured) *Redactor {
	r := &Redactor{evenCommon: slices.ContainsFunc(forms, func(o *unstructured.Unstructured) bool { return o != nil && isSecret(o.Object) })}
	r.Add(forms...)
	return r
}

// Unless returns the Redactor or, if the user has asked to see secrets, one that hides nothing.
func (r *Redactor) Unless(showSecrets bool) *Redactor {
	if showSecrets {
		return &Redactor{showAll: true}
	}
	return r
}

// Add learns the secrets of objects. It skips those that are nil.
func (r *Redactor) Add(objects ...*unstructured.Unstructured) {
	for _, object := range objects {
		if object == nil {
			continue
		}
		r.addName(object.GetName())
		r.addName(object.GetNamespace())
		if object.GetKind() != "CustomResourceDefinition" { // A schema is large, and has no values.
			r.learn(Place{}, object.Object)
		}
	}
}

// AddBundle learns the secrets of a bundle's objects, and the chart values that are marked, encrypted or looked up in
// a Secret. The bundle may be nil.
func (r *Redactor) AddBundle(b *bundle.Bundle) {
	if b == nil {
		return
	}
	for _, object := range b.Objects {
		r.Add(object.Unstructured)
	}
	sources := provenance.Parse(b.Memo)
	for _, values := range sources.ChartValues() {
		r.AddValues(values)
	}
	details, _ := provenance.DetailsOf(b) // "get" reports details that are damaged.
	for _, chart := range details {
		r.AddValues(chart.Values) // The memo lacks those of a dunnage.yaml, a stack or a Release.
	}
	for _, chart := range sources.Charts {
		r.AddEncrypted(chart.Encrypted)
		for _, encoded := range chart.LookedUp {
			r.learn(Place{secrecy: encodedSecretData}, encoded)
		}
	}
	for _, original := range provenance.PatchedOf(b.Memo).Originals {
		r.Add(original) // The notes may still quote a Secret that a patch has deleted.
	}
}

// AddValues learns those of a chart's values whose names mark them as secrets.
func (r *Redactor) AddValues(values map[string]any) { r.learn(Place{}, values) }

// AddSecretValues takes everything in a tree of values for a secret, as for a values file that came from a Secret.
func (r *Redactor) AddSecretValues(values map[string]any) {
	r.learn(Place{secrecy: secretData}, values)
}

// AddSettings learns the secrets of text such as "db.password=hunter2,replicas=3".
func (r *Redactor) AddSettings(text string) { r.learnMarked(strings.ReplaceAll(text, ",", "\n")) }

// Merge learns all that another Redactor knows. The other may be nil.
func (r *Redactor) Merge(other *Redactor) {
	if other == nil {
		return
	}
	r.hasSecrets = r.hasSecrets || other.hasSecrets
	for name := range other.names {
		r.addName(name)
	}
	for value := range other.known.values {
		r.known.add(value)
	}
	for value := range other.whole {
		r.addWhole(value)
	}
	for _, digest := range other.digests {
		r.addDigest(digest)
	}
}

func (r *Redactor) addName(name string) {
	if r.names == nil {
		r.names = map[string]bool{}
	}
	r.names[name] = true
}

// Lines returns a copy of lines with their secrets hidden.
func (r *Redactor) Lines(lines []string) []string {
	lines = slices.Clone(lines)
	for i, line := range lines {
		lines[i] = r.Text(line)
	}
	return lines
}

// Findings returns a copy of findings with their secrets hidden. A hint has only Dunnage's own words and the names of objects.
func (r *Redactor) Findings(findings plan.Findings) plan.Findings {
	findings = slices.Clone(findings)
	for i, f := range findings {
		findings[i].Summary, findings[i].Details = r.Text(f.Summary), r.Lines(f.Details)
	}
	return findings
}

// Event returns an event with its secrets hidden.
func (r *Redactor) Event(e plan.Event) plan.Event {
	e.Message = r.Text(e.Message)
	if e.Finding != nil {
		e.Finding = &r.Findings(plan.Findings{*e.Finding})[0]
	}
	return e
}

// Error returns an error whose text has no secret. errors.Is and errors.As still find its causes.
func (r *Redactor) Error(err error) error {
	if err == nil {
		return nil
	}
	text := r.Text(err.Error())
	if text == err.Error() {
		return err
	}
	return redactedError{err, text}
}

type redactedError struct {
	cause error
	text  string
}

func (e redactedError) Error() string { return e.text }
func (e redactedError) Unwrap() error { return e.cause }

// span is the part of a text from one byte offset up to another.
type span struct{ start, end int }

// textKind says how to read "password: two words", which is a setting in a file and prose in a message.
type textKind int

const (
	asMessage textKind = iota
	asFile
	// asFileToLearn is a file of which only those values count that are to be searched for elsewhere.
	asFileToLearn
)

// counts reports whether a value under a marked name is to be found in a text of this kind.
func (k textKind) counts(mark marking, value string) bool {
	staysInPlace := k == asFileToLearn && mark == markedInside
	return !staysInPlace && mark.isSecretValue(value)
}

// Text hides the secrets in a message. Call it before the message is cut, or its white space is changed.
func (r *Redactor) Text(message string) string {
	if r == nil {
		r = &Redactor{}
	}
	if r.showAll || message == "" {
		return message
	}
	return replace(message, r.find(message, asMessage, maxEncodings))
}

// replace puts Hidden in the place of each span, and one for those that overlap.
func replace(text string, spans []span) string {
	if len(spans) == 0 {
		return text
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var shown strings.Builder
	end := 0
	for i, s := range spans {
		if i == 0 || s.start > end {
			shown.WriteString(text[end:s.start] + Hidden)
		}
		end = max(end, s.end)
	}
	return shown.String() + text[end:]
}

// find returns the secrets in a text, looking through as many layers of encoding as depth says. The spans may overlap.
func (r *Redactor) find(text string, kind textKind, depth int) []span {
	return search{r, kind, map[encodedRun]bool{}}.find(text, depth)
}

// search is one call of find.
type search struct {
	*Redactor
	kind textKind
	// judged says which runs encode a secret. Every word may be base64, and a large text repeats its words thousands of times.
	judged map[encodedRun]bool
}

type encodedRun struct {
	text  string
	depth int
}

func (s search) find(text string, depth int) []span {
	spans := slices.Concat(s.findKnown(text), s.findCutDigests(text), findMarked(text, s.kind), findSecretManifests(text))
	if depth > 0 {
		spans = append(spans, s.findEncoded(text, depth-1)...)
	}
	return spans
}
