package remedy

import (
	"testing"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
)

func TestAHintWordsItsRemediesAsFlags(t *testing.T) {
	claim := bundle.Ref{Kind: "PersistentVolumeClaim", Namespace: "shop", Name: "data"}
	f := Offer(plan.Finding{Severity: plan.Error},
		Do("Keep the old value"), Set("Or keep them", KeepVolumes, ""), Set("Or leave them", Instances, "keep"),
		Permit("Or replace it", "immutable-field", claim), Permit("", "volume-data", bundle.Ref{Kind: "PersistentVolume", Name: "disk"}))
	const want = "Keep the old value. Or keep them: --keep-volumes. Or leave them: --instances keep. " +
		"Or replace it: --allow immutable-field=PersistentVolumeClaim/shop/data --allow volume-data=PersistentVolume/disk"
	if f.Hint != want {
		t.Errorf("got %q", f.Hint)
	}
	accepted := Accepted(f)
	if accepted.Severity != plan.Accepted || accepted.Hint != "" || accepted.Remedies != nil {
		t.Errorf("an accepted finding still offers something: %+v", accepted)
	}
}
