package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

const (
	// The keys of the head Secret.
	infoKey  = "info"
	partsKey = "parts"

	// headFormat is the newest version of the head that Open reads.
	headFormat     = 2
	cleanUpTimeout = 15 * time.Second
)

// ErrNotFound means that a namespace has no backup of that name.
var ErrNotFound = errors.New("no such backup")

func bucketOf(c *kube.Cluster, namespace, name string) blob.Bucket {
	return blob.NewBucket(c, namespace, meta.StoreBackup, name)
}

// createSecrets writes the head Secret, which lists the chunks, last. Until then there is no backup.
func createSecrets(ctx context.Context, c *kube.Cluster, target Target, request Request, info *plan.BackupInfo) error {
	if err := c.EnsureNamespace(ctx, info.Namespace); err != nil {
		return err
	}
	annotations, err := retentionAnnotations(ctx, c, request, info.Name)
	if err != nil {
		return err
	}
	bucket := bucketOf(c, info.Namespace, info.Name)
	bucket.SetDeletedNamespaces(target.Leaving)
	var index *[]string
	written, err := writeParts(ctx, bucket, info, func(archive encoder) error {
		index = archive.index
		return capture(ctx, c, request, archive)
	})
	if err == nil {
		// The index would confirm a guess at the name of an encrypted object.
		if info.Objects <= maxIndexed && len(record.KeysOf(written.blobs()...)) == 0 {
			annotations[objectsAnnotation] = strings.Join(*index, " ")
		}
		err = createHead(ctx, bucket, *info, written, annotations)
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
		defer cancel()
		_ = Delete(ctx, c, info.Namespace, info.Name) // What stays is swept by a later backup.
		return err
	}
	info.Dropped = makeRoom(ctx, c, *info, request, target.Leaving)
	return nil
}

func createHead(ctx context.Context, bucket blob.Bucket, info plan.BackupInfo, written parts, annotations map[string]string) error {
	described, err := json.Marshal(info)
	if err != nil {
		return err
	}
	format := blob.FormatFor(record.KeysOf(written.blobs()...))
	head := bucket.NewHead(map[string][]byte{blob.FormatKey: format, infoKey: described, partsKey: []byte(written.String())})
	head.Annotations, head.Immutable = annotations, new(true)
	blob.MarkProtected(&head.ObjectMeta)
	_, err = kube.Fetch(ctx, func() (*corev1.Secret, error) {
		return bucket.Secrets().Create(ctx, head, metav1.CreateOptions{FieldManager: blob.FieldManager})
	})
	// The name is random, so a head that exists is from an attempt whose response was lost.
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("write to a Secret in namespace %s: %w", bucket.Namespace, err)
	}
	return nil
}

// Open returns a backup that is kept in the cluster.
func Open(ctx context.Context, c *kube.Cluster, namespace, name string) (*Backup, error) {
	bucket := bucketOf(c, namespace, name)
	if !isValidLocation(bucket) {
		return nil, notFound(bucket)
	}
	head, err := bucket.Head(ctx)
	if err != nil {
		return nil, err
	}
	if head == nil {
		return nil, notFound(bucket)
	}
	return backupOf(bucket, head)
}

func backupOf(bucket blob.Bucket, head *corev1.Secret) (*Backup, error) {
	info, err := infoOf(head)
	if err != nil {
		return nil, err
	}
	b := &Backup{BackupInfo: info}
	b.read = func(ctx context.Context, use func(io.Reader) error) error {
		return use(&partReader{ctx: ctx, bucket: bucket, parts: partsOf(head), backup: b})
	}
	return b, nil
}

func infoOf(head *corev1.Secret) (plan.BackupInfo, error) {
	var info plan.BackupInfo
	err := blob.CheckFormat(string(head.Data[blob.FormatKey]), headFormat)
	if err == nil {
		err = json.Unmarshal(head.Data[infoKey], &info)
	}
	if err != nil {
		return plan.BackupInfo{}, fmt.Errorf("read the backup in Secret %s/%s: %w", head.Namespace, head.Name, err)
	}
	// The Secrets may have been copied from elsewhere.
	info.Namespace, info.Name, info.File = head.Namespace, head.Labels[meta.StoreOwnerLabel], ""
	return info, nil
}

// List returns the backups of a namespace, or of all if it is empty, oldest
// first. A backup that cannot be read does not hide the others, which are returned
// beside the error. The result is nil only if the Secrets could not be listed.
func List(ctx context.Context, c *kube.Cluster, namespace string) ([]plan.BackupInfo, error) {
	infos := []plan.BackupInfo{}
	var unreadable []error
	err := blob.EachHead(ctx, c, namespace, meta.StoreBackup, func(head *corev1.Secret) {
		if info, err := infoOf(head); err != nil {
			unreadable = append(unreadable, err)
		} else {
			infos = append(infos, info)
		}
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(infos, byAge)
	return infos, errors.Join(unreadable...)
}

// Find returns ErrNotFound unless there is something that Delete would remove.
func Find(ctx context.Context, c *kube.Cluster, namespace, name string) error {
	_, err := contentsOf(ctx, bucketOf(c, namespace, name))
	return err
}

// Delete removes a backup, whole or not, whatever its format.
func Delete(ctx context.Context, c *kube.Cluster, namespace, name string) error {
	bucket := bucketOf(c, namespace, name)
	contents, err := contentsOf(ctx, bucket)
	if err != nil {
		return err
	}
	return remove(ctx, bucket, contents)
}

func contentsOf(ctx context.Context, bucket blob.Bucket) (blob.Contents, error) {
	if !isValidLocation(bucket) {
		return blob.Contents{}, notFound(bucket)
	}
	contents, err := bucket.Contents(ctx)
	if err == nil && contents.Head == nil && len(contents.Chunks) == 0 {
		err = notFound(bucket)
	}
	return contents, err
}

// isValidLocation reports whether a backup can have this namespace and name. An empty namespace would mean all of them.
func isValidLocation(bucket blob.Bucket) bool {
	return blob.CheckName(bucket.Owner) == nil && len(validation.IsDNS1123Label(bucket.Namespace)) == 0
}

func notFound(bucket blob.Bucket) error {
	return fmt.Errorf("%w: %s/%s", ErrNotFound, bucket.Namespace, bucket.Owner)
}

// remove takes the head first, so that no backup is ever listed with a part missing.
func remove(ctx context.Context, bucket blob.Bucket, contents blob.Contents) error {
	if head := contents.Head; head != nil {
		if err := bucket.Remove(ctx, head.Name, metav1.Preconditions{UID: &head.UID}); err != nil {
			return err
		}
	}
	return bucket.Sweep(ctx, contents, nil)
}
