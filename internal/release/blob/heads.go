package blob

import (
	"context"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
)

// FormatKey is the key of a head Secret that contains its format version.
const FormatKey = "format"

// protectedAnnotation is on a head once every blob that the head refers to, and that should be encrypted, is encrypted.
const protectedAnnotation = "dunnage.dev/protected"

// MarkProtected notes on a head that nothing is left to encrypt.
func MarkProtected(head *metav1.ObjectMeta) {
	metav1.SetMetaDataAnnotation(head, protectedAnnotation, "true")
}

// IsProtected reports whether MarkProtected has marked a head. A head that Dunnage 0.1.0 wrote is never marked.
func IsProtected(head *metav1.ObjectMeta) bool {
	return metav1.HasAnnotation(*head, protectedAnnotation)
}

// FormatFor returns the format version of a head whose blobs have these keys. Format 2 differs
// only in that blobs may be encrypted, so a head that has none stays readable for Dunnage 0.1.0.
func FormatFor(keys []record.Key) []byte {
	if len(keys) == 0 {
		return []byte("1")
	}
	return []byte("2")
}

// CheckFormat refuses a format version that is not between 1 and newest. One that is newer does not count as Damaged.
func CheckFormat(format string, newest int) error {
	version, err := strconv.Atoi(format)
	if err != nil || version < 1 {
		return corrupt("%.20q is not a format version", format)
	}
	if version > newest {
		return fmt.Errorf("%w, in format %d, and this one reads up to format %d: upgrade Dunnage", ErrNewerFormat, version, newest)
	}
	return nil
}

// EachHead calls fn with every head Secret of one use in a namespace, or in all
// if it is empty.
func EachHead(ctx context.Context, c *kube.Cluster, namespace string, use meta.StoreUse, fn func(*corev1.Secret)) error {
	const pageSize = 200 // Each head may have a record of 256 KiB inline.
	err := kube.Pages(ctx, kube.Selection{Labels: Heads(use)}, func(options metav1.ListOptions) ([]corev1.Secret, string, error) {
		options.Limit = pageSize
		page, err := c.Core.CoreV1().Secrets(namespace).List(ctx, options)
		if err != nil {
			return nil, "", err
		}
		return page.Items, page.Continue, nil
	}, func(heads []corev1.Secret) error {
		for i := range heads {
			fn(&heads[i])
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("list %ss: %w", use, err)
	}
	return nil
}
