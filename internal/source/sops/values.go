package sops

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/source/manifest"
)

// CiphertextLead starts each value that SOPS has encrypted.
const CiphertextLead = "ENC[AES256_GCM,"

// SecretPart returns those of a file's plain values that are encrypted in it. With a setting such as encrypted_regex,
// that is not all of them. In a list, nil takes the place of an item that is not encrypted.
func SecretPart(encrypted, plain map[string]any) map[string]any {
	part, _ := secretPart(encrypted, plain).(map[string]any)
	return part
}

func secretPart(encrypted, plain any) any {
	switch encrypted := encrypted.(type) {
	case map[string]any:
		fields, _ := plain.(map[string]any)
		part := map[string]any{}
		for key, value := range fields {
			if secret := secretPart(encrypted[key], value); secret != nil {
				part[key] = secret
			}
		}
		if len(part) > 0 {
			return part
		}
	case []any:
		items, _ := plain.([]any)
		encrypted = slices.DeleteFunc(slices.Clone(encrypted), isComment)
		if len(encrypted) != len(items) {
			return plain // The items cannot be paired, so all count as secret.
		}
		part := make([]any, len(items))
		for i, item := range items {
			part[i] = secretPart(encrypted[i], item)
		}
		if slices.ContainsFunc(part, func(item any) bool { return item != nil }) {
			return part
		}
	case string:
		if strings.HasPrefix(encrypted, CiphertextLead) {
			return plain
		}
	}
	return nil
}

// isComment reports whether an item is a comment within a list, which SOPS turns into an item of it.
func isComment(item any) bool {
	text, _ := item.(string)
	return strings.HasPrefix(text, CiphertextLead) && strings.HasSuffix(text, "type:comment]")
}

// Ciphertext returns the paths of the values that are still encrypted. It leaves out a whole
// encrypted document that is nested among them, such as the SopsSecret that a chart's extraObjects has.
func Ciphertext(values map[string]any) (paths []string) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		paths = append(paths, ciphertextIn(values[key], key)...)
	}
	return paths
}

func ciphertextIn(value any, path string) (paths []string) {
	switch value := value.(type) {
	case map[string]any:
		if manifest.IsEncrypted(value) {
			return nil
		}
		for _, inner := range Ciphertext(value) {
			paths = append(paths, path+"."+inner)
		}
	case []any:
		for i, item := range value {
			paths = append(paths, ciphertextIn(item, fmt.Sprintf("%s[%d]", path, i))...)
		}
	case string:
		if strings.HasPrefix(value, CiphertextLead) {
			return []string{path}
		}
	}
	return paths
}
