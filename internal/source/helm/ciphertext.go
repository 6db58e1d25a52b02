package helm

import (
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/source/manifest"
	"dunnage.dev/dunnage/internal/source/sops"
)

// Encrypted returns Settings.Encrypted, and those of the last run if its values are reused.
func (r *Release) Encrypted() Values { return r.next.Encrypted }

// refuseCiphertext keeps a chart from installing ENC[...] as a password. That would happen if an encrypted
// file were pasted into other values, or had lost its key "sops". withDefaults includes the chart's own values.yaml.
func (r *Release) refuseCiphertext(withDefaults map[string]any) error {
	paths := sops.Ciphertext(r.values)
	if manifest.IsEncrypted(withDefaults) {
		paths = sops.Ciphertext(withDefaults)
	}
	if len(paths) == 0 {
		return nil
	}
	refused := refusal.New(code.Encrypted, r.chart.Location, "would get values that are still encrypted by SOPS",
		"Give them as a values file of their own, whole and with its key 'sops'. The chart's values.yaml is not decrypted.")
	refused.Finding.Details = tally.First(paths)
	return refused
}
