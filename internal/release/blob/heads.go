package blob

import (
	"context"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/release/record"
)

// FormatKey is the key of a head Secret that holds its format version.
const FormatKey = "format"

// protectedAnnotation is on a head once all that it leads to is encrypted where it should be.
const protectedAnnotation = "dunnage.dev/protected"

// MarkProtected notes on a head that nothing is left to encrypt.
func MarkProtected(head *metav1.ObjectMeta) {
	metav1.SetMetaDataAnnotation(head, protectedAnnotation, "true")
}

// IsProtected reports whether a head has that note. One that Dunnage 0.1.0 wrote has not.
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
		return fmt.Errorf("a newer Dunnage wrote it, in format %d, and this one reads up to format %d: upgrade Dunnage", version, newest)
	}
	return nil
}

// EachHead calls fn with every head Secret of one use in a namespace, or in all
// if it is empty.
func EachHead(ctx context.Context, c *kube.Cluster, namespace string, use Use, fn func(*corev1.Secret)) error {
	options := metav1.ListOptions{LabelSelector: Heads(use), Limit: 200}
	for {
		var page *corev1.SecretList
		err := kube.Retry(ctx, func() (err error) {
			page, err = c.Core.CoreV1().Secrets(namespace).List(ctx, options)
			return err
		})
		if err != nil {
			return fmt.Errorf("list %ss: %w", use, err)
		}
		for i := range page.Items {
			fn(&page.Items[i])
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return nil
		}
	}
}
