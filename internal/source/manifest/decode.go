package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	yaml2 "go.yaml.in/yaml/v2"
	kjson "sigs.k8s.io/json"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/plan"
)

// decode returns the document's value, or reports why it has none. It subtracts
// the size of the value, with its aliases expanded, from budget.
func (d *document) decode(budget *atomic.Int64) (any, bool) {
	if len(d.text) == 0 || !d.fits() {
		return nil, false
	}
	read := d.readYAML
	if d.isJSON {
		read = d.readJSON
	}
	reported := len(d.findings)
	raw, ok := read()
	if !ok {
		return nil, false
	}
	c := converter{keepFloats: d.isJSON}
	value, bad := c.convert(raw, 0)
	if bad != nil && bad.code == code.DuplicateKey && d.quoteKeys() {
		d.findings = d.findings[:reported]
		return d.decode(budget)
	}
	if bad != nil {
		d.report(d.locate(bad.path), plan.Finding{Code: bad.code, Summary: bad.cause, Hint: bad.hint})
		return nil, false
	}
	if budget.Add(-c.size) < 0 {
		d.reportAliases()
		return nil, false
	}
	return value, true
}

func (d *document) readJSON() (value any, ok bool) {
	duplicates, err := kjson.UnmarshalStrict(d.text, &value, kjson.DisallowDuplicateFields)
	if err != nil { // splitJSON has already checked the syntax.
		d.report(d.start, plan.Finding{Code: code.InvalidSyntax, Summary: "contains a number that is out of range", Hint: quoteHint})
		return nil, false
	}
	if len(duplicates) > 0 && !d.reportDuplicates(d.tree()) {
		d.reportDuplicate(d.start, duplicates[0].Error(), false)
	}
	return value, true
}

// readYAML uses the parser that kubectl uses, which reads YAML 1.1.
func (d *document) readYAML() (any, bool) {
	value, err := unmarshalYAML(d.text, true)
	if errors.As(err, new(*yaml2.TypeError)) {
		// A key is repeated. Strict parsing also says so of a key that overrides one from "<<", which is valid.
		d.reportDuplicates(d.tree())
		value, err = unmarshalYAML(d.text, false)
	}
	if err != nil {
		d.reportSyntax(err)
		return nil, false
	}
	return value, true
}

func unmarshalYAML(text []byte, strict bool) (value any, err error) {
	decoder := yaml2.NewDecoder(padded(text))
	decoder.SetStrict(strict)
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	// The parser stops at the end of the first value, and would drop what follows in silence.
	if err := decoder.Decode(new(any)); !errors.Is(err, io.EOF) {
		return nil, errors.Join(err, errTrailing)
	}
	return value, nil
}

var errTrailing = errors.New(`text follows the end of the document; check the indentation, or put "---" before it`)

// padded puts an empty line before text, because the parser gives no line number for an error on the first line.
func padded(text []byte) io.Reader {
	return io.MultiReader(strings.NewReader("\n"), bytes.NewReader(text))
}

func (d *document) reportLimit(summary string) {
	d.report(d.start, plan.Finding{Code: code.LimitExceeded, Summary: summary, Hint: limit.Hint})
}

func (d *document) reportAliases() {
	d.report(d.start, plan.Finding{
		Code:    code.LimitExceeded,
		Summary: fmt.Sprintf("aliases expand the YAML past the limit of %d times its size", limit.AliasFactor),
		Hint:    "Write the repeated values out, or use fewer aliases.",
	})
}
