package work

// Damage is what could not be read of a release's record. The zero value is a sound record.
type Damage struct {
	// Causes has a line for each part that is missing or unreadable.
	Causes []string
}

// Any reports whether a part of the record could not be read.
func (d Damage) Any() bool { return len(d.Causes) > 0 }
