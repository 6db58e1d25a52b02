package backup

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

const (
	// objectsAnnotation on a head lists a short hash of each object's kind and name, so that the search for another copy
	// need not open the backup. A backup of more than maxIndexed objects has none, and may contain anything.
	objectsAnnotation = "dunnage.dev/objects"
	maxIndexed        = 100
	// maxLaterBackups is how many later backups are searched for other copies. A copy in any further backup is not found.
	maxLaterBackups = 10
)

// objectKey identifies an object across backups. Its kind is "plural.group".
type objectKey struct{ kind, namespace, name string }

func (k objectKey) short() string {
	return fmt.Sprintf("%.8s", record.Sum([]byte(k.kind+"/"+k.namespace+"/"+k.name)))
}

// objectCopy is an object as a backup or the cluster has it.
type objectCopy struct {
	uid     types.UID
	version string
	content content
}

type copies map[objectKey]objectCopy

// inventory is what a backup contains.
type inventory struct {
	precaution bool
	copies     copies
	// omitted counts the objects that could not be decrypted. Each may be a last copy.
	omitted int
}

// auditor finds the last copies in the backups of one namespace. It reads each backup at most once.
type auditor struct {
	cluster   *kube.Cluster
	namespace string
	// heads are those of the namespace's backups, newest first.
	heads       []*metav1.ObjectMeta
	seed        maphash.Seed
	inventories map[string]inventory
}

func newAuditor(c *kube.Cluster, namespace string, all map[string]blob.Contents) *auditor {
	a := &auditor{cluster: c, namespace: namespace, seed: maphash.MakeSeed(), inventories: map[string]inventory{}}
	for _, contents := range all {
		if contents.Head != nil {
			a.heads = append(a.heads, contents.Head)
		}
	}
	slices.SortFunc(a.heads, newestFirst)
	return a
}

// forget stops a backup that has been deleted from counting as a copy.
func (a *auditor) forget(name string) {
	a.heads = slices.DeleteFunc(a.heads, func(head *metav1.ObjectMeta) bool { return nameOfHead(head) == name })
	delete(a.inventories, name)
}

func (a *auditor) inventory(ctx context.Context, name string) (inventory, error) {
	if known, read := a.inventories[name]; read {
		return known, nil
	}
	b, err := Open(ctx, a.cluster, a.namespace, name)
	if err != nil {
		return inventory{}, err
	}
	found, kind := inventory{precaution: b.Precaution, copies: copies{}}, ""
	_, err = b.Visit(ctx, Visitor{
		Section: func(s *Section) error {
			kind = s.Name
			return nil
		},
		Object: func(all Views) error {
			key := objectKey{kind, all[0].GetNamespace(), all[0].GetName()}
			// A backup may have both a copy that it was given, and the object as it was read.
			saved := contentOf(a.seed, all...).Union(found.copies[key].content)
			found.copies[key] = objectCopy{all[0].GetUID(), all[0].GroupVersionKind().Version, saved}
			return nil
		},
	})
	found.omitted = b.Omitted
	if err == nil {
		a.inventories[name] = found
	}
	return found, err
}

// lastCopies counts the objects of a backup that have content which is neither in the cluster nor in a later backup.
// Only a later backup counts, so that two runs cannot each delete a backup for the sake of the other.
func (a *auditor) lastCopies(ctx context.Context, name string) (int, error) {
	own, err := a.inventory(ctx, name)
	if err != nil {
		return 0, err
	}
	unmatched := maps.Clone(own.copies)
	strike := func(key objectKey, other objectCopy) {
		saved, open := unmatched[key]
		if !open {
			return
		}
		saved.content = saved.content.Difference(other.content)
		unmatched[key] = saved
		superseded := own.precaution && other.uid == saved.uid
		if superseded || saved.content.Len() == 0 {
			delete(unmatched, key)
		}
	}
	for kind, sought := range byKind(own.copies) {
		// What the user may not read, or the server cannot show, is not known to be in the cluster.
		if err := a.eachLive(ctx, kind, sought, strike); kube.Transient(err) {
			return 0, err
		}
	}
	searched := 0
	for _, head := range a.heads {
		if nameOfHead(head) == name || len(unmatched) == 0 || searched == maxLaterBackups {
			break
		}
		if !mayContain(head, unmatched) {
			continue
		}
		searched++
		// A backup that cannot be read has no copies. A precaution cannot be relied on either:
		// it is deleted if its objects still exist, whatever their content.
		later, err := a.inventory(ctx, nameOfHead(head))
		reliable := own.precaution || !later.precaution
		if err == nil && reliable {
			for key, other := range later.copies {
				strike(key, other)
			}
		}
	}
	return len(unmatched) + own.omitted, context.Cause(ctx)
}

func byKind(all copies) map[string]copies {
	kinds := map[string]copies{}
	for key, saved := range all {
		if kinds[key.kind] == nil {
			kinds[key.kind] = copies{}
		}
		kinds[key.kind][key] = saved
	}
	return kinds
}

func mayContain(head *metav1.ObjectMeta, sought copies) bool {
	index, indexed := head.Annotations[objectsAnnotation]
	if !indexed {
		return true
	}
	for key := range sought {
		if strings.Contains(index, key.short()) {
			return true
		}
	}
	return false
}

// CountLastCopies fills in LastCopies, Bytes and Unencrypted of the backups that List has returned. It reads each of them whole,
// and looks for their objects in the cluster. A backup that cannot be read does not keep the others from being counted.
func CountLastCopies(ctx context.Context, c *kube.Cluster, infos []plan.BackupInfo) error {
	auditors := map[string]*auditor{}
	surveys := map[string]map[string]blob.Contents{}
	var unreadable []error
	for i := range infos {
		info := &infos[i]
		if auditors[info.Namespace] == nil {
			all, err := surveyBackups(ctx, c, info.Namespace)
			if err != nil {
				return err
			}
			auditors[info.Namespace], surveys[info.Namespace] = newAuditor(c, info.Namespace, all), all
		}
		var err error
		info.LastCopies, err = auditors[info.Namespace].lastCopies(ctx, info.Name)
		// List has the oldest first, and only later backups are searched, so this one need not stay in memory.
		delete(auditors[info.Namespace].inventories, info.Name)
		if err == nil && info.LastCopies > 0 {
			info.Bytes, err = sizeOf(ctx, bucketOf(c, info.Namespace, info.Name))
		}
		if err == nil {
			info.Unencrypted, err = isExposed(ctx, bucketOf(c, info.Namespace, info.Name), surveys[info.Namespace][info.Name].Head)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		// A run may have deleted it since it was listed.
		if !errors.Is(err, ErrNotFound) {
			unreadable = append(unreadable, err)
		}
	}
	return errors.Join(unreadable...)
}

// sizeOf returns how many bytes of data a backup's Secrets have.
func sizeOf(ctx context.Context, bucket blob.Bucket) (int, error) {
	const chunksPerPage = 20 // Each may be as large as a Secret can be.
	selector := meta.StoreLabel + "=" + string(meta.StoreBackup) + "," + meta.StoreOwnerLabel + "=" + bucket.Owner
	size := 0
	list := func(options metav1.ListOptions) ([]corev1.Secret, string, error) {
		options.Limit = chunksPerPage
		page, err := bucket.Secrets().List(ctx, options)
		if err != nil {
			return nil, "", err
		}
		return page.Items, page.Continue, nil
	}
	err := kube.Pages(ctx, kube.Selection{Labels: selector}, list, func(secrets []corev1.Secret) error {
		for _, secret := range secrets {
			for _, data := range secret.Data {
				size += len(data)
			}
		}
		return nil
	})
	if err != nil {
		return 0, fmt.Errorf("measure backup %s/%s: %w", bucket.Namespace, bucket.Owner, err)
	}
	return size, nil
}
