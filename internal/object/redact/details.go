package redact

import "dunnage.dev/dunnage/internal/object/provenance"

// AddDetails learns the secrets in the values that charts were given, and in their test hooks.
func (r *Redactor) AddDetails(details provenance.Details) {
	for _, chart := range details {
		r.AddValues(chart.Values)
		r.AddEncrypted(chart.Secret)
	}
	for _, test := range details.Tests() {
		r.Add(test.Unstructured)
	}
}
