package backup

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/blob"
	"dunnage.dev/dunnage/internal/cluster"
	"dunnage.dev/dunnage/internal/lock"
	"dunnage.dev/dunnage/internal/record"
)

// The annotations of a head Secret that decide when it is dropped.
const (
	seriesAnnotation = "dunnage.dev/series"
	runAnnotation    = "dunnage.dev/run"
	// aimAnnotation is "AIM/REASON", each as a hash.
	aimAnnotation = "dunnage.dev/aim"
	// timeAnnotation orders the backups that the server created in the same second.
	timeAnnotation = "dunnage.dev/time"
)

// abandonedAfter is how long after its last chunk a backup with no head counts as killed.
const abandonedAfter = 24 * time.Hour

// placeOf returns the annotations that give a new backup its series and its run.
func placeOf(ctx context.Context, c *cluster.Cluster, request Request, name string) (map[string]string, error) {
	origin, run := "run", ""
	switch {
	case request.restoring != nil:
		origin = "restore"
	case request.Manual:
		origin = "manual"
	case request.Release.Name != "":
		var err error
		if run, err = lock.Holder(ctx, c, request.Release.Namespace, request.Release.Name); err != nil {
			return nil, err
		}
	}
	subject := request.Release.String()
	if request.Release.Name == "" {
		var names []string
		for _, k := range request.Kinds {
			names = append(names, k.name())
		}
		slices.Sort(names)
		subject = record.Sum([]byte(strings.Join(names, " ")))
	}
	place := map[string]string{
		seriesAnnotation: origin + "/" + subject,
		runAnnotation:    cmp.Or(run, name),
		timeAnnotation:   time.Now().UTC().Format("2006-01-02T15:04:05.000000000Z"),
	}
	if request.Aim != "" {
		place[aimAnnotation] = record.Sum([]byte(request.Aim)) + "/" + record.Sum([]byte(request.Reason))
	}
	return place, nil
}

// makeRoom deletes the backups that a new one pushes out, and returns their
// names. It ignores failure: the new backup stands, and the next one tries again.
func makeRoom(ctx context.Context, c *cluster.Cluster, made Info, request Request) (dropped []string) {
	all, err := blob.Survey(ctx, c, made.Namespace, blob.StoreLabel+"="+string(blob.Backup))
	if err != nil || all[made.Name].Head == nil {
		return nil
	}
	for _, name := range surplus(all, made.Name, cmp.Or(max(request.Keep, 0), DefaultKeep)) {
		if request.restoring != nil && request.restoring.Name == name {
			continue
		}
		if remove(ctx, bucketOf(c, made.Namespace, name), all[name]) == nil && all[name].Head != nil {
			dropped = append(dropped, name)
		}
	}
	return dropped
}

// surplus names the backups of the newest one's series that are past the last
// keep runs, and what killed backups left. Age is by the server's clock.
func surplus(all map[string]blob.Contents, newest string, keep int) []string {
	own := all[newest].Head
	var names []string
	var series []*metav1.ObjectMeta
	for name, contents := range all {
		recent := func(chunk metav1.ObjectMeta) bool {
			return own.CreationTimestamp.Sub(chunk.CreationTimestamp.Time) < abandonedAfter
		}
		if contents.Head == nil && !slices.ContainsFunc(contents.Chunks, recent) {
			names = append(names, name)
		} else if contents.Head != nil && contents.Head.Annotations[seriesAnnotation] == own.Annotations[seriesAnnotation] {
			series = append(series, contents.Head)
		}
	}
	slices.SortFunc(series, func(a, b *metav1.ObjectMeta) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(b.Annotations[timeAnnotation], a.Annotations[timeAnnotation]))
	})
	kept := map[string]bool{own.Annotations[runAnnotation]: true}
	pinned := ends(series, keep)
	for _, head := range series {
		if run := head.Annotations[runAnnotation]; kept[run] || len(kept) < keep {
			kept[run] = true
		} else if !pinned[head] {
			names = append(names, head.Labels[blob.OwnerLabel])
		}
	}
	slices.Sort(names)
	return names
}

// ends picks from a series, newest first, the backups that retries must not push out. The
// first has all that there was before any try, and the last what the try that did the deed found.
func ends(series []*metav1.ObjectMeta, keep int) map[*metav1.ObjectMeta]bool {
	aims, picked, oldest := map[string]bool{}, map[*metav1.ObjectMeta]bool{}, map[string]*metav1.ObjectMeta{}
	for _, head := range series {
		key := head.Annotations[aimAnnotation]
		if aim, _, ok := strings.Cut(key, "/"); ok && (aims[aim] || len(aims) < keep) {
			aims[aim], picked[head] = true, oldest[key] == nil
			oldest[key] = head
		}
	}
	for _, head := range oldest {
		picked[head] = true
	}
	return picked
}
