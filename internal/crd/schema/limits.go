package schema

// bound is one end of a numeric range.
type bound struct {
	name      string
	upper     bool
	limit     *float64
	exclusive bool
}

func upperBound(p *props) bound {
	return bound{name: "maximum", upper: true, limit: p.Maximum, exclusive: p.ExclusiveMaximum}
}

func lowerBound(p *props) bound {
	return bound{name: "minimum", limit: p.Minimum, exclusive: p.ExclusiveMinimum}
}

// includes reports whether b lets through every number that other does.
func (b bound) includes(other bound) bool {
	switch {
	case b.limit == nil || other.limit == nil:
		return b.limit == nil
	case *b.limit == *other.limit:
		return !b.exclusive || other.exclusive
	}
	return *b.limit > *other.limit == b.upper
}

func (b bound) looser(other bound) bound {
	if b.includes(other) {
		return b
	}
	return other
}

func (b bound) String() string {
	if b.limit != nil && b.exclusive {
		return number(b.limit) + " (exclusive)"
	}
	return number(b.limit)
}

// size is a limit on the length of a string, list or object.
type size struct {
	name  string
	upper bool
	limit **int64
}

func sizesOf(p *props) [6]size {
	return [...]size{
		{"maxLength", true, &p.MaxLength}, {"minLength", false, &p.MinLength},
		{"maxItems", true, &p.MaxItems}, {"minItems", false, &p.MinItems},
		{"maxProperties", true, &p.MaxProperties}, {"minProperties", false, &p.MinProperties},
	}
}

func (s size) looser(a, b *int64) *int64 {
	switch {
	case a == nil || b == nil:
		return nil
	case *a > *b == s.upper:
		return a
	}
	return b
}
