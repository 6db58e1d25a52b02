// Package generated keeps the random values that a chart has put into Secrets.
//
// A template calls functions such as randAlphaNum and genCA, which give a new result each time. An upgrade must give each
// call its old result, or it would change a password. A call's position in the templates cannot identify it, since the
// next version of the chart moves it. So the package goes by values: it renders with new results, sees which keys of which
// Secrets they end up in, and looks in the old values of those keys for the results that they replace. It then renders
// with the old results, which thus come back everywhere that they are used.
//
// Three terms are used throughout. A field is one key of one Secret. A call is settled once its old result has been found,
// or none is wanted. Until then it is open.
package generated

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
)

// All is the entry of Request.Regenerate that names every Secret.
const All = "*"

// Results are the cached results of calls, by Call.Key.
type Results map[string]json.RawMessage

// Call is one call of a template function that depends on chance or on the clock.
type Call struct {
	// Key is a digest of the template, the place in it, the arguments, and the number of the call at that place.
	Key string
	// NextKey is the key that one more such call would have. Repeated is set for all but the first.
	NextKey  string
	Repeated bool
	Place    Place
	Func     string
	Args     []json.RawMessage
}

// Rendering is the output of one pass over the templates.
type Rendering struct {
	Objects []bundle.Object
	Notes   string
	Calls   []Call
}

// Request is a rendering with new results, and what is known of the old ones.
type Request struct {
	Rendering
	Results Results
	// Settled has the keys of the calls whose results are known to be right.
	Settled sets.Set[string]
	// Placeholders describe those of the results that are placeholders.
	Placeholders []Placeholder
	// Render runs the templates again, and adds the results of new calls to its argument. The rendering is nil if they fail.
	Render func(Results) (*Rendering, error)

	// Last and LastObjects are the cache and the objects of the last run, if its record can be read.
	Last        Cache
	LastObjects []bundle.Object
	// TemplatesChanged is false if the last run is known to have had the same templates.
	TemplatesChanged bool
	// Earlier returns the revisions before the last, newest first. It is called only for a field that the last run lacked.
	Earlier func() ([]Revision, error)
	// HasHistory is false in a first install.
	HasHistory bool
	// Live returns an object as the cluster has it, or nil. It is called only for what LastObjects lacks.
	Live func(version string, ref bundle.Ref) (*unstructured.Unstructured, error)

	// Regenerate names the Secrets, each as NAME or NAME/KEY, whose values are not to be kept.
	Regenerate []string
	Namespace  string
	Now        time.Time
}

// Outcome is what Keep has decided: the results to render with, and what could not be kept.
type Outcome struct {
	Results Results
	Settled sets.Set[string]
	// Placeholders must be passed to Restore after the rendering.
	Placeholders []Placeholder
	// Lost are the keys whose old values these results would replace, although nobody has asked for that.
	Lost []Field
	// Regenerated has the entries of Request.Regenerate that name a generated value.
	Regenerated sets.Set[string]
}

// Keep puts the old results in place of the new ones that reach a Secret.
func Keep(r Request) (Outcome, error) {
	m := &matcher{
		Request: r, last: map[bundle.Ref]bundle.Object{}, lastPlaces: r.Last.placesByText(), recalled: map[Field]string{},
		placeholders: slices.Concat(r.Last.Placeholders, r.Placeholders), compared: hashComparisons{},
		regenerated: sets.New[string](), obsoleteCerts: sets.New[string](),
	}
	for _, o := range r.LastObjects {
		m.last[m.withNamespace(o.Ref())] = o
	}
	m.lastFields = m.fieldsOf(r.LastObjects...)
	a := m.newAttempt(&r.Rendering, r.Results, r.Settled.Clone())
	m.reopenNewlyShown(a)
	for {
		matched, lost := m.match(a.clone())
		if m.err != nil {
			return Outcome{}, m.err
		}
		unusable := matched.keylessInUse()
		if len(unusable) == 0 {
			return Outcome{
				Results: matched.usedResults(), Settled: matched.settled, Placeholders: m.placeholdersOf(matched),
				Lost: lost, Regenerated: m.regenerated,
			}, nil
		}
		// A CA whose key is lost cannot sign a certificate that is due or has new names, so it is replaced too.
		known := m.obsoleteCerts.Len()
		m.obsoleteCerts.Insert(unusable...)
		if m.obsoleteCerts.Len() == known {
			return Outcome{}, errKeyless
		}
		a = m.renderWith(a, a.forgetting(m.obsoleteCerts))
		if a == nil {
			return Outcome{}, cmp.Or(m.err, errKeyless)
		}
	}
}

var errKeyless = errors.New("the chart needs the key of a certificate that it has not stored")

// matcher is the state of one call of Keep.
type matcher struct {
	Request
	last       map[bundle.Ref]bundle.Object
	lastFields map[Field]string
	lastPlaces map[string]Place
	// recalled has the old values of fields that the last run lacked, and earlierResults the results of their revisions.
	recalled       map[Field]string
	earlierResults []json.RawMessage
	placeholders   []Placeholder
	compared       hashComparisons
	// obsoleteCerts are old certificates that cannot be kept, because their key is lost and needed.
	obsoleteCerts sets.Set[string]
	regenerated   sets.Set[string]
	// err is the first failure to read the cluster or to run the templates. No rendering is made after it.
	err error
}

// attempt is a choice of results, and what the templates render with them.
type attempt struct {
	*Rendering
	results Results
	fields  map[Field]string
	order   []Field
	// settled has the keys of the calls whose old result has been found, or for which none is wanted.
	settled sets.Set[string]
}

func (m *matcher) newAttempt(out *Rendering, results Results, settled sets.Set[string]) *attempt {
	fields := m.fieldsOf(out.Objects...)
	for f, value := range fields {
		fields[f] = restored(value, m.placeholders)
	}
	order := slices.SortedFunc(maps.Keys(fields), func(x, y Field) int { return cmp.Or(m.lastRunFirst(x, y), x.compare(y)) })
	return &attempt{Rendering: out, results: results, fields: fields, order: order, settled: settled}
}

// renderWith renders with some results changed. A nil result is generated again. The attempt is nil if the templates fail.
func (m *matcher) renderWith(a *attempt, changes Results) *attempt {
	if m.err != nil {
		return nil
	}
	results, settled := maps.Clone(a.results), a.settled.Clone()
	for key, result := range changes {
		if result == nil {
			delete(results, key)
			settled.Delete(key)
		} else {
			results[key] = result
			settled.Insert(key)
		}
	}
	out, err := m.Render(results)
	if out == nil {
		m.err = err
		return nil
	}
	return m.newAttempt(out, results, settled)
}

// reopenNewlyShown reopens the settled calls whose result a Secret shows now, and did not show in the last run. In
// "lookup ... | default (randAlpha 20)" the result goes unused until the Secret is deleted, and is not its old value.
func (m *matcher) reopenNewlyShown(a *attempt) {
	for _, f := range a.order {
		old := m.lastFields[f]
		if old == "" || old == a.fields[f] {
			continue
		}
		for _, c := range a.Calls {
			if shows(a.fields[f], c, a.results[c.Key]) && !shows(old, c, a.results[c.Key]) {
				a.settled.Delete(c.Key)
			}
		}
	}
}

// match tries each way to find old results, the most reliable first, until none finds another.
// It also returns the fields whose old values could not be kept.
func (m *matcher) match(a *attempt) (*attempt, []Field) {
	for {
		a = m.matchVisible(a)
		if next := m.matchHashed(a); next != nil {
			a = next
			continue
		}
		uses := m.probe(a, a.open())
		next := m.matchProbed(a, uses)
		if next == nil {
			next = m.matchRecorded(a, uses)
		}
		if next == nil {
			next = m.matchMoved(a, uses)
		}
		if next == nil && m.recall(a, uses) {
			next = a
		}
		if next == nil {
			next = m.matchReturning(a, uses)
		}
		if next == nil {
			return a, m.keepUnmatched(a, uses)
		}
		a = next
	}
}

func (a *attempt) clone() *attempt {
	b := *a
	b.settled = a.settled.Clone()
	return &b
}

// open returns the random calls that are not settled, in the order in which the templates made them.
func (a *attempt) open() []Call {
	return slices.DeleteFunc(slices.Clone(a.Calls), func(c Call) bool { return a.settled.Has(c.Key) || kindOf(c.Func) == clock })
}

func (a *attempt) usedResults() Results {
	used := Results{}
	for _, c := range a.Calls {
		used[c.Key] = a.results[c.Key]
	}
	return used
}

// taken returns the values of the settled results. One old value is never given to two calls.
func (a *attempt) taken() sets.Set[string] {
	values := sets.New[string]()
	for _, c := range a.Calls {
		if a.settled.Has(c.Key) {
			values.Insert(textOf(a.results[c.Key]))
		}
	}
	return values
}

// kind is a family of template functions whose old results are found in the same way.
type kind int

const (
	randomText kind = iota
	privateKey
	certificate
	// salted is the hash or encryption of a text, which differs at each call.
	salted
	clock
)

func kindOf(function string) kind {
	switch function {
	case "now", "ago":
		return clock
	case "bcrypt", "htpasswd", "encryptAES":
		return salted
	case "genPrivateKey":
		return privateKey
	}
	if strings.HasPrefix(function, "gen") {
		return certificate
	}
	return randomText
}

// IsRandom reports whether the function of a Call depends on chance, and not on the clock.
func IsRandom(function string) bool { return kindOf(function) != clock }

// textOf returns a text as it is, a number's digits, or a certificate without its key.
func textOf(result json.RawMessage) string {
	var text string
	if json.Unmarshal(result, &text) == nil {
		return text
	}
	return cmp.Or(pairOf(result).Cert, string(result))
}

func encode(value any) json.RawMessage {
	result, _ := json.Marshal(value) // It is a text, a number or a pair.
	return result
}
