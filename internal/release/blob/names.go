package blob

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation"

	"dunnage.dev/dunnage/internal/object/meta"
)

// FieldManager is the field manager of the Secrets and Leases that Dunnage keeps for itself.
const FieldManager = "dunnage"

// MaxOwner is the length of the longest name of a release or a backup.
const MaxOwner = 53

// CheckOwner returns an error unless a release or a backup can have this name.
func CheckOwner(name string) error {
	if name == "" {
		return errors.New("the name is empty")
	}
	if len(name) > MaxOwner || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("%q is not a valid name: use at most %d lower-case letters, digits, '-' and '.', with a letter or digit at each end",
			name, MaxOwner)
	}
	return nil
}

// Heads is the label selector for all the head Secrets of one use.
func Heads(use meta.StoreUse) string {
	return meta.StoreLabel + "=" + string(use) + "," + meta.StorePartLabel + "=" + meta.PartHead
}
