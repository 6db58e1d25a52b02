package blob

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation"

	"dunnage.dev/dunnage/internal/object/meta"
)

// FieldManager is the field manager of the Secrets and Leases that Dunnage keeps for itself.
const FieldManager = "dunnage"

// MaxNameLength is the length of the longest name of a release or a backup.
const MaxNameLength = 53

// CheckName returns an error unless a release or a backup can have this name.
func CheckName(name string) error {
	if name == "" {
		return errors.New("the name is empty")
	}
	if len(name) > MaxNameLength || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("%q is not a valid name: use at most %d lower-case letters, digits, '-' and '.', with a letter or digit at each end",
			name, MaxNameLength)
	}
	return nil
}

// Heads is the label selector for all the head Secrets of one use.
func Heads(use meta.StoreUse) string {
	return meta.StoreLabel + "=" + string(use) + "," + meta.StorePartLabel + "=" + meta.PartHead
}
