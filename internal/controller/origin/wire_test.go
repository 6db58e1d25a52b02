package origin

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/plan"
)

func TestRemediesReachTheParentWithinTheLimit(t *testing.T) {
	short, long := remedy.Set("Replace it", remedy.Regenerate, "db/password"), strings.Repeat("a", maxTextBytes+1)
	finding := remedy.Offer(plan.Finding{}, short, remedy.Set("Replace it", remedy.Regenerate, long))
	text, err := json.Marshal(answer{Findings: boundFindings(plan.Findings{finding})})
	if err != nil {
		t.Fatal(err)
	}
	var got answer
	if err := kjson.Unmarshal(text, &got); err != nil {
		t.Fatal(err)
	}
	if !slices.Contains(got.Findings[0].Remedies, short) || len(text) > maxTextBytes {
		t.Errorf("an answer of %d bytes has the remedies %.200v", len(text), got.Findings[0].Remedies)
	}
}
