package console

import "dunnage.dev/dunnage/internal/console/view"

// Troubles returns the requested page of the doctor's findings.
func (p page) Troubles(d *view.Diagnosis) paged[view.Trouble] { return pageOf(p, d.Findings) }
