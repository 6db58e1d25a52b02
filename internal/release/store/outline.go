package store

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// outlineAnnotation has the record without its inventory and without any text of unbounded length. It lies
// outside the head's data, so that the stored bundles, and a chart's values in them, are found when the data is damaged.
const outlineAnnotation = "dunnage.dev/outline"

func encodeOutline(rec *record.Record) (string, error) {
	outline := record.Record{Release: rec.Release, Controller: rec.Controller, Stack: rec.Stack, HistoryLost: rec.HistoryLost}
	for _, revision := range rec.Revisions {
		revision.Sources, revision.Message, revision.Packs = nil, "", nil
		outline.Revisions = append(outline.Revisions, revision)
	}
	data, err := json.Marshal(outline)
	return string(data), err
}

// outlineOf returns what is still known of a record that cannot be read.
func outlineOf(release plan.Release, head *corev1.Secret) *record.Record {
	summary, summaryErr := summaryOf(head)
	rec := &record.Record{}
	err := json.Unmarshal([]byte(head.Annotations[outlineAnnotation]), rec)
	if err != nil || len(rec.Revisions) == 0 {
		latest := record.Revision{Incomplete: true, Revision: plan.Revision{Number: 1, Operation: plan.OpInstall, State: plan.StateUnknown}}
		latest.Time = head.CreationTimestamp.UTC()
		if summaryErr == nil {
			latest.Revision = summary.Revision
		}
		latest.Damage = "its objects were lost with the record in Secret " + head.Namespace + "/" + head.Name
		rec = &record.Record{Revisions: []record.Revision{latest}, HistoryLost: true}
	} else if summaryErr == nil && summary.Revision.Number == rec.Latest().Number {
		rec.Latest().Revision = summary.Revision
	}
	rec.Release, rec.InventoryLost = release, true
	return rec
}
