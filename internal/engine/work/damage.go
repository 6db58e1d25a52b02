package work

import "dunnage.dev/dunnage/bundle"

// Damage is what could not be read of a release's record. The zero value is a sound record.
type Damage struct {
	// Causes has a line for each part that is missing or unreadable. It names the Secret.
	Causes []string
	// LastBundle is set if the bundle that the release last applied is among those parts.
	LastBundle bool
	// Originals has the adopted objects whose form before the adoption is among them.
	Originals map[bundle.Ref]bool
}

// Any reports whether a part of the record could not be read.
func (d Damage) Any() bool { return len(d.Causes) > 0 }
