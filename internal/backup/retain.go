package backup

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// The annotations of a head Secret that decide when it is dropped.
const (
	seriesAnnotation = "dunnage.dev/series"
	runAnnotation    = "dunnage.dev/run"
	// changeAnnotation is "CHANGE/REASON", each as a hash. The change is the request's ChangeID.
	changeAnnotation = "dunnage.dev/aim"
	// timeAnnotation orders the backups that the server created in the same second.
	timeAnnotation = "dunnage.dev/time"
)

// abandonedAfter is how long after its last chunk a backup with no head counts as killed.
const abandonedAfter = 24 * time.Hour

// retentionAnnotations returns the annotations that give a new backup its series and its run.
func retentionAnnotations(ctx context.Context, c *kube.Cluster, request Request, name string) (map[string]string, error) {
	origin, run := "run", ""
	switch {
	case request.Restoring != "":
		origin = "restore"
	case request.Manual:
		origin = "manual"
	case request.Release.Name != "":
		var err error
		run, err = lock.Holder(ctx, c, request.Release.Namespace, request.Release.Name)
		if err != nil {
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
	annotations := map[string]string{
		seriesAnnotation: origin + "/" + subject,
		runAnnotation:    cmp.Or(run, name),
		timeAnnotation:   time.Now().UTC().Format("2006-01-02T15:04:05.000000000Z"),
	}
	if request.ChangeID != "" {
		annotations[changeAnnotation] = record.Sum([]byte(request.ChangeID)) + "/" + record.Sum([]byte(request.Reason))
	}
	return annotations, nil
}

// maxRechecks bounds the work on old backups that were kept for a last copy. A run
// stops checking them once it has found this many that still have one.
const maxRechecks = 2

func surveyBackups(ctx context.Context, c *kube.Cluster, namespace string) (map[string]blob.Contents, error) {
	return blob.Survey(ctx, c, namespace, meta.StoreLabel+"="+string(meta.StoreBackup))
}

// makeRoom deletes the backups that a new one pushes out and that have no last copy, and returns their
// names. It ignores failure: the new backup stands, and a later one tries again.
func makeRoom(ctx context.Context, c *kube.Cluster, made plan.BackupInfo, request Request, leaving []string) (dropped []string) {
	all, err := surveyBackups(ctx, c, made.Namespace)
	if err != nil || all[made.Name].Head == nil {
		return nil
	}
	audit := newAuditor(c, made.Namespace, all)
	drop := func(name string) bool {
		if all[name].Head == nil {
			return remove(ctx, bucketOf(c, made.Namespace, name), all[name]) == nil
		}
		if name == request.Restoring {
			return false
		}
		if count, err := audit.lastCopies(ctx, name); err != nil || count > 0 {
			return false
		}
		// Even a delete that fails may have taken the head.
		audit.forget(name)
		if remove(ctx, bucketOf(c, made.Namespace, name), all[name]) != nil {
			return false
		}
		dropped = append(dropped, name)
		return true
	}
	pushedOut, earlier := candidates(all, made.Name, cmp.Or(max(request.Keep, 0), DefaultKeep))
	for _, name := range pushedOut {
		drop(name)
	}
	// Hundreds of old backups may stay for good, so each run checks only a few of them again, chosen at random.
	rand.Shuffle(len(earlier), reflect.Swapper(earlier))
	for kept := 0; kept < maxRechecks && len(earlier) > 0; earlier = earlier[1:] {
		if !drop(earlier[0]) {
			kept++
		}
	}
	// A release's next run encrypts old backups too, but this namespace may have no release.
	_ = protectEach(ctx, c, made.Namespace, all, leaving)
	slices.Sort(dropped)
	return dropped
}

// candidates splits the surplus into what the newest backup pushes out, and what was surplus before it. The
// second part is empty unless the newest is the first backup of its run.
func candidates(all map[string]blob.Contents, newest string, keep int) (pushedOut, earlier []string) {
	own, others := all[newest].Head, maps.Clone(all)
	delete(others, newest)
	series := seriesOf(others, own)
	if len(series) == 0 {
		return surplus(all, newest, keep), nil
	}
	before := sets.New(surplus(others, nameOfHead(series[0]), keep)...)
	startsRun := series[0].Annotations[runAnnotation] != own.Annotations[runAnnotation]
	for _, name := range surplus(all, newest, keep) {
		if !before.Has(name) || all[name].Head == nil {
			pushedOut = append(pushedOut, name)
		} else if startsRun {
			earlier = append(earlier, name)
		}
	}
	return pushedOut, earlier
}

// seriesOf returns the heads of one backup's series, newest first.
func seriesOf(all map[string]blob.Contents, member *metav1.ObjectMeta) (series []*metav1.ObjectMeta) {
	for _, contents := range all {
		if contents.Head != nil && contents.Head.Annotations[seriesAnnotation] == member.Annotations[seriesAnnotation] {
			series = append(series, contents.Head)
		}
	}
	slices.SortFunc(series, newestFirst)
	return series
}

func newestFirst(a, b *metav1.ObjectMeta) int {
	return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time),
		cmp.Compare(b.Annotations[timeAnnotation], a.Annotations[timeAnnotation]), cmp.Compare(b.Name, a.Name))
}

func nameOfHead(head *metav1.ObjectMeta) string { return head.Labels[meta.StoreOwnerLabel] }

// surplus names the backups of the newest one's series that are past the last
// keep runs, and what killed backups left. Age is by the server's clock.
func surplus(all map[string]blob.Contents, newest string, keep int) []string {
	own := all[newest].Head
	var names []string
	for name, contents := range all {
		recent := func(chunk metav1.ObjectMeta) bool {
			return own.CreationTimestamp.Sub(chunk.CreationTimestamp.Time) < abandonedAfter
		}
		if contents.Head == nil && !slices.ContainsFunc(contents.Chunks, recent) {
			names = append(names, name)
		}
	}
	series := seriesOf(all, own)
	kept := map[string]bool{own.Annotations[runAnnotation]: true}
	pinned := firstAndLastOfChanges(series, keep)
	for _, head := range series {
		run := head.Annotations[runAnnotation]
		if kept[run] || len(kept) < keep {
			kept[run] = true
		} else if !pinned[head] {
			names = append(names, nameOfHead(head))
		}
	}
	slices.Sort(names)
	return names
}

// firstAndLastOfChanges picks the backups that retries must not push out, from a series that is sorted newest first. For
// each of the last keep changes and each reason, those are two: the first backup has the objects as they were before any
// attempt, and the last has them as the attempt that succeeded found them.
func firstAndLastOfChanges(series []*metav1.ObjectMeta, keep int) map[*metav1.ObjectMeta]bool {
	changes, picked, oldest := map[string]bool{}, map[*metav1.ObjectMeta]bool{}, map[string]*metav1.ObjectMeta{}
	for _, head := range series {
		key := head.Annotations[changeAnnotation]
		change, _, hasChange := strings.Cut(key, "/")
		isRecent := changes[change] || len(changes) < keep
		if hasChange && isRecent {
			changes[change] = true
			picked[head] = oldest[key] == nil // The newest of its change and reason.
			oldest[key] = head
		}
	}
	for _, head := range oldest {
		picked[head] = true
	}
	return picked
}
