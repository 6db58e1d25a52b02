package generated

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/bcrypt"
	"k8s.io/apimachinery/pkg/util/sets"
)

// bcryptHash matches only the cost that sprig uses: checking a hash of a much higher cost takes hours.
var bcryptHash = regexp.MustCompile(`\$2[aby]\$10\$[./A-Za-z0-9]{53}`)

// hashComparisons has the result for each hash and text that were compared, since one comparison takes some 60 ms.
type hashComparisons map[[2]string]bool

func (h hashComparisons) match(hash, plain string) bool {
	key := [2]string{hash, plain}
	if _, known := h[key]; !known {
		h[key] = bcrypt.CompareHashAndPassword([]byte(hash), []byte(plain)) == nil
	}
	return h[key]
}

// plainOf returns the text that a call hashes or encrypts.
func plainOf(c Call) string { return textOf(c.Args[len(c.Args)-1]) }

// openResultsIn returns the open calls whose results are part of the text that a call hashes.
func (a *attempt) openResultsIn(hashing Call) []Call {
	plain := plainOf(hashing)
	return slices.DeleteFunc(a.open(), func(c Call) bool {
		if kindOf(c.Func) != randomText {
			return true
		}
		text := textOf(a.results[c.Key])
		return len(text) < minVisible || !strings.Contains(plain, text)
	})
}

// matchHashed finds the passwords of which a Secret shows only the hash, as in "htpasswd "admin" (randAlpha 20)".
// It compares the known results with the old hash, which spares the renderings, each of which would hash again.
func (m *matcher) matchHashed(a *attempt) *attempt {
	changes, taken := Results{}, a.taken()
	for _, hashing := range a.open() {
		if kindOf(hashing.Func) != salted {
			continue
		}
		passwords, fields := a.openResultsIn(hashing), a.showing(hashing)
		if len(passwords) != 1 || changes[passwords[0].Key] != nil || m.shouldRegenerate(fields...) {
			continue
		}
		if result := m.hashedResult(a, hashing, passwords[0], taken); result != nil {
			changes[passwords[0].Key] = result
			taken.Insert(textOf(result))
		}
	}
	if len(changes) == 0 {
		return nil
	}
	return m.renderWith(a, changes)
}

// hashedResult returns the old result of a password with which a call hashes the same text as before, or nil.
func (m *matcher) hashedResult(a *attempt, hashing, password Call, taken sets.Set[string]) json.RawMessage {
	fresh, fields := textOf(a.results[password.Key]), a.showing(hashing)
	for _, result := range m.candidates(a, password) {
		text := textOf(result)
		// A user's name shows whose hash it is even if new templates loop over other items.
		nameDecides := hashing.Func == "htpasswd" && m.TemplatesChanged
		isAnothers := m.isForAnotherItem(password, text) && !nameDecides
		if taken.Has(text) || isAnothers || !sameShape(text, fresh) {
			continue
		}
		before := hashing
		before.Args = slices.Clone(hashing.Args)
		before.Args[len(before.Args)-1] = encode(strings.ReplaceAll(plainOf(hashing), fresh, text))
		for _, f := range fields {
			// In a file of several users, only this user's hash counts.
			found := m.oldSalted(before, linesOfUser(hashing, withBase64Decoded(m.old(f))), taken)
			if found != nil {
				return result
			}
		}
	}
	return nil
}

// linesOfUser returns the lines of an htpasswd file that are for a call's user. For other calls it returns the whole text.
func linesOfUser(c Call, text string) string {
	if c.Func != "htpasswd" {
		return text
	}
	isAnothers := func(line string) bool { return !strings.Contains(line, textOf(c.Args[0])+":$2") }
	return strings.Join(slices.DeleteFunc(strings.Split(text, "\n"), isAnothers), "\n")
}

// oldSalted returns the hash or ciphertext in an old value that is made from the same text as this call's, or nil.
func (m *matcher) oldSalted(c Call, old string, taken sets.Set[string]) json.RawMessage {
	plain := plainOf(c)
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
			if candidate && m.compared.match(hash, plain) {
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
