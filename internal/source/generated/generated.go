// Package generated keeps the random values that a chart has put into Secrets.
//
// A template calls functions such as randAlphaNum and genCA, and each result is a draw. Where a call stands in the
// templates says little, since the next version of the chart moves it. So the package goes by values: it renders with
// new draws, sees which keys of which Secrets they reach, and looks in the old values of those keys for the draws that
// they replace. It then renders with the old draws, which thus return everywhere that they are used.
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

// Draws are the results of calls, by Call.Key.
type Draws map[string]json.RawMessage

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

// Rendering is the result of one pass over the templates.
type Rendering struct {
	Objects []bundle.Object
	Notes   string
	Calls   []Call
}

// Request is a rendering with new draws, and what is known of the old ones.
type Request struct {
	Rendering
	Draws Draws
	// Settled has the keys of the draws that are known to be right.
	Settled sets.Set[string]
	// StandIns are those among Draws.
	StandIns []StandIn
	// Render runs the templates again, and adds what they draw. The rendering is nil if they fail.
	Render func(Draws) (*Rendering, error)

	// Last and LastObjects are those of the last run, if its record can be read.
	Last        Memory
	LastObjects []bundle.Object
	// TemplatesChanged is false if the last run is known to have had the same templates.
	TemplatesChanged bool
	// Earlier returns the revisions before the last, newest first. It is asked only for a draw that the last run lacked.
	Earlier func() ([]Revision, error)
	// HasHistory is false in a first install.
	HasHistory bool
	// Live returns an object as the cluster has it, or nil. It is asked only for what LastObjects lacks.
	Live func(version string, ref bundle.Ref) (*unstructured.Unstructured, error)

	// Regenerate names the Secrets, each as NAME or NAME/KEY, whose values are not to be kept.
	Regenerate []string
	Namespace  string
	Now        time.Time
}

// Result is the draws to render with.
type Result struct {
	Draws   Draws
	Settled sets.Set[string]
	// StandIns are for Restore.
	StandIns []StandIn
	// Lost are the keys whose old values these draws would replace, although nobody has asked for that.
	Lost []Field
	// Regenerated has the entries of Request.Regenerate that name a generated value.
	Regenerated sets.Set[string]
}

// Keep puts the old draws in place of the new ones that reach a Secret.
func Keep(r Request) (Result, error) {
	m := &matcher{
		Request: r, last: map[bundle.Ref]bundle.Object{}, lastPlaces: r.Last.placesByText(), recalled: map[Field]string{},
		standIns: slices.Concat(r.Last.StandIns, r.StandIns), compared: hashComparisons{},
		regenerated: sets.New[string](), spentCerts: sets.New[string](),
	}
	for _, o := range r.LastObjects {
		m.last[m.place(o.Ref())] = o
	}
	m.lastFields = m.fieldsOf(r.LastObjects...)
	a := m.newAttempt(&r.Rendering, r.Draws, r.Settled.Clone())
	m.reopenStrangers(a)
	for {
		matched, lost := m.match(a.clone())
		if m.err != nil {
			return Result{}, m.err
		}
		unusable := matched.keylessInUse()
		if len(unusable) == 0 {
			return Result{
				Draws: matched.usedDraws(), Settled: matched.settled, StandIns: m.standInsOf(matched),
				Lost: lost, Regenerated: m.regenerated,
			}, nil
		}
		// A CA whose key is lost cannot sign a certificate that is due or has new names, so it is replaced too.
		known := m.spentCerts.Len()
		m.spentCerts.Insert(unusable...)
		if m.spentCerts.Len() == known {
			return Result{}, errKeyless
		}
		a = m.with(a, a.forgetting(m.spentCerts))
		if a == nil {
			return Result{}, cmp.Or(m.err, errKeyless)
		}
	}
}

var errKeyless = errors.New("the chart needs the key of a certificate that it has not stored")

// matcher is the state of one Keep.
type matcher struct {
	Request
	last       map[bundle.Ref]bundle.Object
	lastFields map[Field]string
	lastPlaces map[string]Place
	// recalled has the old values of fields that the last run lacked, and earlierDraws the draws of their revisions.
	recalled     map[Field]string
	earlierDraws []json.RawMessage
	standIns     []StandIn
	compared     hashComparisons
	// spentCerts are old certificates that cannot be kept.
	spentCerts  sets.Set[string]
	regenerated sets.Set[string]
	// err is the first failure to read the cluster or to run the templates. No rendering is made after it.
	err error
}

// attempt is a choice of draws, and what the templates make of it.
type attempt struct {
	*Rendering
	draws  Draws
	fields map[Field]string
	order  []Field
	// settled has the calls that need no more thought: the old draw is found, or none is wanted.
	settled sets.Set[string]
}

func (m *matcher) newAttempt(out *Rendering, draws Draws, settled sets.Set[string]) *attempt {
	fields := m.fieldsOf(out.Objects...)
	for f, value := range fields {
		fields[f] = restored(value, m.standIns)
	}
	order := slices.SortedFunc(maps.Keys(fields), func(x, y Field) int { return cmp.Or(m.lastRunFirst(x, y), x.compare(y)) })
	return &attempt{Rendering: out, draws: draws, fields: fields, order: order, settled: settled}
}

// with renders with some draws changed. A nil draw is made anew. The attempt is nil if the templates fail.
func (m *matcher) with(a *attempt, changes Draws) *attempt {
	if m.err != nil {
		return nil
	}
	draws, settled := maps.Clone(a.draws), a.settled.Clone()
	for key, draw := range changes {
		if draw == nil {
			delete(draws, key)
			settled.Delete(key)
		} else {
			draws[key] = draw
			settled.Insert(key)
		}
	}
	out, err := m.Render(draws)
	if out == nil {
		m.err = err
		return nil
	}
	return m.newAttempt(out, draws, settled)
}

// reopenStrangers reopens the settled draws that a Secret shows now, and did not show in the last run. In
// "lookup ... | default (randAlpha 20)" the draw goes unused until the Secret is deleted, and is not its old value.
func (m *matcher) reopenStrangers(a *attempt) {
	for _, f := range a.order {
		old := m.lastFields[f]
		if old == "" || old == a.fields[f] {
			continue
		}
		for _, c := range a.Calls {
			if shows(a.fields[f], c, a.draws[c.Key]) && !shows(old, c, a.draws[c.Key]) {
				a.settled.Delete(c.Key)
			}
		}
	}
}

// match takes the ways to find an old draw in turn, from the surest, until none finds another.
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

func (a *attempt) usedDraws() Draws {
	used := Draws{}
	for _, c := range a.Calls {
		used[c.Key] = a.draws[c.Key]
	}
	return used
}

// taken returns the values of the settled draws. One old value is never given to two calls.
func (a *attempt) taken() sets.Set[string] {
	values := sets.New[string]()
	for _, c := range a.Calls {
		if a.settled.Has(c.Key) {
			values.Insert(textOf(a.draws[c.Key]))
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
func textOf(draw json.RawMessage) string {
	var text string
	if json.Unmarshal(draw, &text) == nil {
		return text
	}
	return cmp.Or(pairOf(draw).Cert, string(draw))
}

func encode(value any) json.RawMessage {
	draw, _ := json.Marshal(value) // It is a text, a number or a pair.
	return draw
}
