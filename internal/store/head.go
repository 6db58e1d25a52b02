package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"dunnage.dev/dunnage/internal/blob"
	"dunnage.dev/dunnage/internal/cluster"
	"dunnage.dev/dunnage/internal/record"
	"dunnage.dev/dunnage/plan"
)

// Format is the version of the layout that Save writes, and the newest that Load reads.
const Format = 1

// The keys of the head Secret. It has either recordKey or blobKey.
const (
	summaryKey = "summary"
	recordKey  = "record"
	blobKey    = "record-blob"
)

// The head must fit one Secret whatever the record holds. The record has the
// whole of what the summary cuts short.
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
	latest := rec.Revisions[len(rec.Revisions)-1].Revision
	latest.Message = fmt.Sprintf("%.*s", maxSummaryMessage, latest.Message)
	latest.Sources = latest.Sources[:min(len(latest.Sources), maxSummarySources)]
	summary, err := json.Marshal(plan.Summary{Release: s.release, Revision: latest})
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
	head := s.bucket.NewHead(map[string][]byte{blob.FormatKey: []byte(strconv.Itoa(Format)), summaryKey: summary})
	head.Annotations = map[string]string{writerAnnotation: s.writer}
	if len(packed) <= maxInline {
		head.Data[recordKey] = packed
		return head, nil
	}
	id, err := s.bucket.Put(ctx, data)
	head.Data[blobKey] = []byte(id)
	return head, err
}

func (s *Store) decode(ctx context.Context, head *corev1.Secret) (*record.Record, error) {
	err := blob.CheckFormat(string(head.Data[blob.FormatKey]), Format)
	if err != nil {
		return nil, err
	}
	var data []byte
	if id, chunked := head.Data[blobKey]; chunked {
		if data, err = s.bucket.Get(ctx, record.Blob(id)); err != nil {
			return nil, err
		}
	} else if data, err = blob.Decompress(head.Data[recordKey]); err != nil {
		return nil, damaged(head, err)
	}
	rec := &record.Record{}
	if err := json.Unmarshal(data, rec); err != nil {
		return nil, damaged(head, err)
	}
	if len(rec.Revisions) == 0 {
		return nil, damaged(head, errNoRevision)
	}
	return rec, nil
}

func damaged(head *corev1.Secret, cause error) error {
	return fmt.Errorf("the Secret %s/%s is damaged: %w", head.Namespace, head.Name, cause)
}

// List returns the releases of a namespace, or of all if it is empty, in order.
// A record that cannot be read does not hide the others: they are returned
// beside the error.
func List(ctx context.Context, c *cluster.Cluster, namespace string) ([]plan.Summary, error) {
	var (
		summaries  []plan.Summary
		unreadable []error
	)
	err := blob.EachHead(ctx, c, namespace, blob.Record, func(head *corev1.Secret) {
		summary, err := summaryOf(head)
		if err != nil {
			unreadable = append(unreadable, fmt.Errorf("read the record in Secret %s/%s: %w", head.Namespace, head.Name, err))
			return
		}
		summaries = append(summaries, summary)
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(summaries, func(a, b plan.Summary) int {
		return cmp.Or(cmp.Compare(a.Release.Namespace, b.Release.Namespace), cmp.Compare(a.Release.Name, b.Release.Name))
	})
	return summaries, errors.Join(unreadable...)
}

func summaryOf(head *corev1.Secret) (plan.Summary, error) {
	var summary plan.Summary
	if err := blob.CheckFormat(string(head.Data[blob.FormatKey]), Format); err != nil {
		return summary, err
	}
	err := json.Unmarshal(head.Data[summaryKey], &summary)
	// Whoever may write Secrets in one namespace does not speak for another.
	summary.Release.Namespace = head.Namespace
	return summary, err
}
