package redact

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// marking is what the name of a field, a variable or a flag says of its value.
type marking int

const (
	unmarked marking = iota
	// markedPassword is secret even if it is a number.
	markedPassword
	markedToken
	// markedSecretOrName ends in "secret", which in Kubernetes as often means the name of a Secret.
	markedSecretOrName
)

// These lists have a space before and after each word.
const (
	// formWords may follow the word that counts, as in "passwordHash" or "TOKEN_B64".
	formWords = " value values data string text plain plaintext raw b64 base64 hex pem json hash old new base "
	// aboutWords make a name one of a fact about a secret, as in "passwordPolicy" or "TOKEN_FILE_PATH".
	aboutWords = " name names namespace ref refs key keys id file files path dir url uri endpoint host port policy ttl timeout expiry" +
		" expiration expires lifetime duration interval seconds minutes hours days age length size min max limit count type mode method" +
		" format algorithm encryption encoding enabled enable disabled required auth authentication login reset rotation refresh secret" +
		" source store provider backend manager engine header field param prefix suffix audience issuer scope version label annotation" +
		" selector env var from command cmd check complexity strength pattern regex history cache mount volume arn role change hint "
	// secretRefWords come before "secret" in the name of a reference to a Secret.
	secretRefWords = " tls ssl pull from password credential credentials cert certs certificate ca config kubeconfig external "
	// plainKeyWords come before "key" where that is a key of a map, or one that is public.
	plainKeyWords = " topology label annotation taint toleration selector node map configmap config values data field ref name id index" +
		" sort partition primary foreign routing cache lock shard group hash range row object item message log time level tag metric" +
		" public pub host password token user username url uri cert ca crt file path match merge source target remote election state" +
		" caller stacktrace function category type context lookup search filter order query parent child unique idempotency "
)

func isOneOf(word, list string) bool { return strings.Contains(list, " "+word+" ") }

func hasAnySuffix(word string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(word, suffix) })
}

// markingOf reads a name such as "dbPassword", "API_TOKEN", "--client-secret" or "example.com/license-key".
func markingOf(name string) marking {
	if !mayBeMarked(name) {
		return unmarked
	}
	words := wordsOf(name[strings.LastIndex(name, "/")+1:])
	for len(words) > 1 && isOneOf(words[len(words)-1], formWords) {
		words = words[:len(words)-1]
	}
	if len(words) == 0 || slices.Contains(words, "existing") {
		return unmarked
	}
	isVariable := name == strings.ToUpper(name)
	last, previous := words[len(words)-1], ""
	if len(words) > 1 {
		previous = words[len(words)-2]
	}
	switch {
	case last == "pass" && isOneOf(previous, " proxy fastcgi uwsgi grpc "): // These are directives of nginx.
		return unmarked
	case isPasswordWord(last):
		return markedPassword
	case hasAnySuffix(last, "token", "tokens", "credential", "credentials", "apikey", "apikeys", "accesskey", "secretkey", "privatekey"),
		isOneOf(last, " authorization salt psk "):
		return markedToken
	case strings.HasSuffix(last, "secret") && !isOneOf(previous, secretRefWords):
		return markedSecretOrName
	case last == "key" && previous == "" && isVariable, last == "key" && previous != "" && !isOneOf(previous, plainKeyWords):
		return markedToken
	case last == "keys" && isOneOf(previous, " api access secret private encryption signing "):
		return markedToken
	}
	return markingByInnerWord(words, isVariable)
}

// markingByInnerWord reads a name that says at its end whose secret it is, such as "GITHUB_TOKEN_CI" or "passwordAdmin".
func markingByInnerWord(words []string, isVariable bool) marking {
	for i, word := range words[:len(words)-1] {
		if slices.ContainsFunc(words[i+1:], func(later string) bool { return isOneOf(later, aboutWords) }) {
			continue
		}
		isAPIKey := word == "key" && i > 0 && words[i-1] == "api"
		switch {
		case word == "password":
			return markedPassword
		case isAPIKey, isVariable && isOneOf(word, " token secret apikey "):
			return markedToken
		}
	}
	return unmarked
}

func isPasswordWord(word string) bool {
	return hasAnySuffix(word, "password", "passwords", "passwd", "passphrase") || isOneOf(word, " pass pwd pw requirepass masterauth ")
}

// mayBeMarked spares most names the work of being split into words.
func mayBeMarked(name string) bool {
	name = strings.ToLower(name)
	stems := [...]string{"pass", "pw", "token", "secret", "key", "credential", "auth", "salt", "psk"}
	return slices.ContainsFunc(stems[:], func(stem string) bool { return strings.Contains(name, stem) })
}

// wordsOf splits "dbAPIKey_2" into "db", "api" and "key". A number at the end only tells one secret from another.
func wordsOf(name string) (words []string) {
	for _, part := range strings.FieldsFunc(name, func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) }) {
		letters, start := []rune(part), 0
		for i := 1; i <= len(letters); i++ {
			if i < len(letters) && !beginsWord(letters, i) {
				continue
			}
			word := strings.ToLower(string(letters[start:i]))
			if !isOneOf(word, formWords) {
				word = strings.TrimRightFunc(word, unicode.IsDigit)
			}
			if word != "" {
				words = append(words, word)
			}
			start = i
		}
	}
	return words
}

func beginsWord(letters []rune, i int) bool {
	if !unicode.IsUpper(letters[i]) {
		return false
	}
	lowerFollows := i+1 < len(letters) && unicode.IsLower(letters[i+1])
	return !unicode.IsUpper(letters[i-1]) || lowerFollows
}

var (
	// reference matches $(VAR), ${VAR}, $VAR, {{ .template }} and <placeholder>.
	reference = regexp.MustCompile(`^(\$\(|\$\{|\{\{|\$[A-Z_][A-Z0-9_]*$|<[\w -]+>$)`)
	filePath  = regexp.MustCompile(`^\.?(/[a-z0-9._-]+){2,}$`)
)

// isSecretValue reports whether text under a marked name is the secret itself, and not a switch or the way to the secret.
func (m marking) isSecretValue(text string) bool {
	switch {
	case m == unmarked, text == "", strings.HasPrefix(text, Hidden):
		return false
	case slices.Contains([]string{"true", "false", "yes", "no", "on", "off", "null", "none", "~"}, strings.ToLower(text)):
		return false
	case m != markedPassword && len(text) <= maxPortDigits && onlyOf(text, unicode.IsDigit): // As in "maxTokens: 4096".
		return false
	}
	return !reference.MatchString(text) && !filePath.MatchString(text)
}
