package generated

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"encoding/json"
	"regexp"
	"strings"

	"golang.org/x/crypto/bcrypt"
	"k8s.io/apimachinery/pkg/util/sets"
)

// bcryptHash matches only the cost that sprig uses: checking a hash of a much higher cost takes hours.
var bcryptHash = regexp.MustCompile(`\$2[aby]\$10\$[./A-Za-z0-9]{53}`)

// oldSalted returns the hash or ciphertext in an old value that stands for the same text as this call's, or nil.
func oldSalted(c Call, old string, taken sets.Set[string]) json.RawMessage {
	plain := textOf(c.Args[len(c.Args)-1])
	if c.Func == "encryptAES" {
		length := base64.StdEncoding.EncodedLen((len(plain)/aes.BlockSize + 2) * aes.BlockSize)
		for _, run := range base64Run.FindAllString(old, -1) {
			run = run[max(0, len(run)-length):] // A prefix may stand right before it.
			if !taken.Has(run) && encrypts(run, textOf(c.Args[0]), plain) {
				return encode(run)
			}
		}
		return nil
	}
	user := ""
	if c.Func == "htpasswd" {
		user = textOf(c.Args[0]) + ":"
	}
	hashes := bcryptHash.FindAllString(old, -1)
	for _, sameUser := range []bool{true, false} {
		for _, hash := range hashes {
			candidate := strings.Contains(old, user+hash) == sameUser && !taken.Has(user+hash)
			if candidate && bcrypt.CompareHashAndPassword([]byte(hash), []byte(plain)) == nil {
				return encode(user + hash)
			}
		}
	}
	return nil
}

// encrypts reports whether sprig's encryptAES could have given this ciphertext.
func encrypts(encoded, password, plain string) bool {
	padding := aes.BlockSize - len(plain)%aes.BlockSize
	padded := append([]byte(plain), bytes.Repeat([]byte{byte(padding)}, padding)...)
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(data) != aes.BlockSize+len(padded) {
		return false
	}
	var key [32]byte
	copy(key[:], password)
	block, _ := aes.NewCipher(key[:]) // The key has a valid length.
	iv, text := data[:aes.BlockSize], data[aes.BlockSize:]
	cipher.NewCBCDecrypter(block, iv).CryptBlocks(text, text)
	return bytes.Equal(text, padded)
}
