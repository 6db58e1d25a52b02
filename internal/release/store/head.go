package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// Format is the newest version of the layout that Load reads.
const Format = 2

// The keys of the head Secret. It has either recordKey or blobKey.
const (
	summaryKey = "summary"
	recordKey  = "record"
	blobKey    = "record-blob"
)

// These limits keep the head within one Secret, whatever the record contains.
// Only the summary is cut short: the record keeps the whole message and all sources.
const (
	maxInline         = 256 << 10
	maxSummaryMessage = 4096
	maxSummarySources = 100
)

var errNoRevision = errors.New("it has no revision")

func (s *Store) encode(ctx context.Context, rec *record.Record) (*corev1.Secret, error) {
	if len(rec.Revisions) == 0 {
		return nil, errNoRevision
	}
	if rec.InventoryLost {
		return nil, errors.New("its inventory is lost")
	}
	rec, err := s.encryptDigests(ctx, rec)
	if err != nil {
		return nil, err
	}
	latest := rec.Revisions[len(rec.Revisions)-1].Revision
	latest.Message = fmt.Sprintf("%.*s", maxSummaryMessage, latest.Message)
	latest.Sources = latest.Sources[:min(len(latest.Sources), maxSummarySources)]
	summary, err := json.Marshal(plan.Summary{Release: s.release, Revision: latest, Stack: rec.Stack})
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(rec)
	if err != nil {
		return nil, err
	}
	packed, err := blob.Compress(data)
	if err != nil {
		return nil, err
	}
	outline, err := encodeOutline(rec)
	if err != nil {
		return nil, err
	}
	head := s.bucket.NewHead(map[string][]byte{blob.FormatKey: blob.FormatFor(keysOf(rec)), summaryKey: summary})
	head.Annotations = map[string]string{writerAnnotation: s.writer, outlineAnnotation: outline}
	if !s.unprotected {
		blob.MarkProtected(&head.ObjectMeta)
	}
	head.Type = cmp.Or(s.headType, head.Type)
	if len(packed) <= maxInline {
		head.Data[recordKey] = packed
		return head, nil
	}
	id, err := s.put(ctx, data)
	head.Data[blobKey] = []byte(id)
	return head, err
}

// decode reads the record itself. The caller has checked that the format is not a newer one.
func (s *Store) decode(ctx context.Context, head *corev1.Secret) (*record.Record, error) {
	var data []byte
	var err error
	if id, chunked := head.Data[blobKey]; chunked {
		data, err = s.get(ctx, record.Blob(id))
		if err != nil {
			return nil, err
		}
	} else {
		data, err = blob.Decompress(head.Data[recordKey])
		if err != nil {
			return nil, damagedKey(head, recordKey, err)
		}
	}
	rec := &record.Record{}
	if err := json.Unmarshal(data, rec); err != nil {
		return nil, damagedKey(head, recordKey, err)
	}
	if len(rec.Revisions) == 0 {
		return nil, damagedKey(head, recordKey, errNoRevision)
	}
	return rec, nil
}

func summaryOf(head *corev1.Secret) (plan.Summary, error) {
	var summary plan.Summary
	if err := json.Unmarshal(head.Data[summaryKey], &summary); err != nil {
		return plan.Summary{}, damagedKey(head, summaryKey, err)
	}
	if summary.Revision.Number < 1 {
		return plan.Summary{}, damagedKey(head, summaryKey, errNoRevision)
	}
	return summary, nil
}

// flawsOf returns the damage to a head that leaves its record readable. It returns an error for a head in a newer format.
func flawsOf(head *corev1.Secret) (flaws []string, _ error) {
	err := blob.CheckFormat(string(head.Data[blob.FormatKey]), Format)
	if blob.Damaged(err) {
		flaws = append(flaws, damagedKey(head, blob.FormatKey, errors.New("it is not a format version")).Error())
	} else if err != nil {
		return nil, err
	}
	if _, err := summaryOf(head); err != nil {
		flaws = append(flaws, err.Error())
	}
	labels := head.Labels
	labelledAsHead := labels[meta.StoreLabel] == string(meta.StoreRecord) && labels[meta.StorePartLabel] == meta.PartHead
	if !labelledAsHead || labels[meta.StoreOwnerLabel] == "" {
		flaws = append(flaws, fmt.Sprintf("%v: Secret %s/%s has lost its labels", blob.ErrCorrupt, head.Namespace, head.Name))
	}
	return flaws, nil
}

func damagedKey(head *corev1.Secret, key string, cause error) error {
	if _, present := head.Data[key]; !present {
		return fmt.Errorf("%w: Secret %s/%s has no key %s", blob.ErrCorrupt, head.Namespace, head.Name, key)
	}
	return fmt.Errorf("%w: the key %s of Secret %s/%s cannot be read: %w", blob.ErrCorrupt, key, head.Namespace, head.Name, cause)
}
