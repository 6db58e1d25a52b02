package manifest

import (
	"strings"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/plan"
)

// IsEncrypted reports whether a document has the metadata that SOPS adds when it encrypts.
func IsEncrypted(fields map[string]any) bool {
	metadata, _ := fields["sops"].(map[string]any)
	mac, _ := metadata["mac"].(string)
	return strings.HasPrefix(mac, "ENC[")
}

// needsDecryption reports whether an object is encrypted, and is not meant to be. A kind
// such as SopsSecret is stored as ciphertext, which its operator decrypts in the cluster.
func needsDecryption(object map[string]any) bool {
	kind, _ := object["kind"].(string)
	isForOperator := strings.Contains(strings.ToLower(kind), "sops") && !strings.HasPrefix(kind, "ENC[")
	return IsEncrypted(object) && !isForOperator
}

func encryptedObject() plan.Finding {
	return plan.Finding{
		Code: code.Encrypted, Summary: "is encrypted by SOPS, and only a chart's values files are decrypted",
		Hint: "Pass the output of 'sops decrypt FILE' on standard input, as the source -, and keep the file out of the other sources.",
	}
}
