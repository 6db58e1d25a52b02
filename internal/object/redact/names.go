package redact

import (
	"cmp"
	"encoding/base64"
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
	// markedInside has the word that counts before its end, as "GITHUB_TOKEN_BOT" has. That is too often wrong for the
	// value to be searched for elsewhere.
	markedInside
	// markedIfRandom is as often the name of a setting, as "auth" and "routingKey" are. Only its value can tell.
	markedIfRandom
)

// These lists have a space before and after each word.
const (
	// formWords may follow the word that counts, as in "passwordHash", "TOKEN_B64" or "DB_PASS_PROD".
	formWords = " value values data string text plain plaintext raw b64 base64 hex pem json txt hash old new base" +
		" v prod production stage staging dev test qa live ci primary secondary current previous next admin root "
	// aboutWords make a name one of a fact about a secret, as in "passwordPolicy" or "TOKEN_FILE_PATH".
	aboutWords = " name names namespace ref refs key keys id file files path dir url uri endpoint host port policy ttl timeout expiry" +
		" expiration expires lifetime duration interval seconds minutes hours days age length size min max limit count type mode method" +
		" format algorithm encryption encoding enabled enable disabled required auth authentication login reset rotation refresh secret" +
		" source store provider backend manager engine header field param prefix suffix audience issuer scope version label annotation" +
		" selector env var from command cmd check complexity strength pattern regex history cache mount volume arn role change hint" +
		" region zone project bucket account validity period qps burst rate sync renew renewal kind class group labels annotations" +
		" description title charset strategy generator template "
	// secretKeyWords come before "key" where that is the secret itself, also in one word or as the name of the map around it.
	secretKeyWords = " api app access secret private encryption signing license licence master auth tls ssl jwt hmac session client" +
		" credential credentials "
	// doubtfulKeyWords come before "key" where that is either a secret or a key of a map.
	doubtfulKeyWords = " ca cert routing user token password hash host data "
	// notPasswords only end like "dbpass".
	notPasswords = " bypass compass surpass overpass underpass trespass encompass multipass lowpass highpass bandpass "
	// secretRefWords come before "secret" in the name of a reference to a Secret.
	secretRefWords = " tls ssl pull from password credential credentials cert certs certificate ca config kubeconfig external "
	// plainKeyWords come before "key" where that is a key of a map, or one that is public.
	plainKeyWords = " topology label annotation taint toleration selector node map configmap config values field ref name id index" +
		" sort partition primary foreign cache lock shard group range row object item message log time level tag metric" +
		" public pub username url uri crt file path match merge source target remote election state" +
		" caller stacktrace function category type context lookup search filter order query parent child unique idempotency "
)

func isOneOf(word, list string) bool { return strings.Contains(list, " "+word+" ") }

func hasOneOf(words []string, list string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return isOneOf(word, list) })
}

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
	case isPasswordWord(last), last == "auth" && previous == "redis":
		return markedPassword
	case last == "tokens" && hasOneOf(words, " max min num total "):
		return unmarked
	case last == "key" && slices.Contains(words, "pagerduty"), isSecretKeyWord(last):
		return markedToken
	case last == "auth", last == "key" && isOneOf(previous, doubtfulKeyWords):
		return markedIfRandom
	case hasAnySuffix(last, "token", "tokens", "credential", "credentials"), isOneOf(last, " authorization salt psk pat "):
		return markedToken
	case last == "cookie" && isOneOf(previous, " erlang release "): // It is the password of an Erlang cluster.
		return markedToken
	case last == "cookie": // It may be a cookie's name.
		return cmp.Or(markingByInnerWord(words, isVariable), markedIfRandom)
	case last == "secret" && previous == "config" && isVariable: // The field "configSecret" names a Secret, and a variable may be one.
		return markedSecretOrName
	case strings.HasSuffix(last, "secret") && !isOneOf(previous, secretRefWords):
		return markedSecretOrName
	case last == "secrets" && isOneOf(previous, secretKeyWords) && !isOneOf(previous, secretRefWords):
		return markedSecretOrName
	case last == "key" && previous == "" && isVariable, last == "key" && previous != "" && !isOneOf(previous, plainKeyWords):
		return markedToken
	case last == "keys" && isOneOf(previous, secretKeyWords):
		return markedToken
	}
	return markingByInnerWord(words, isVariable)
}

// markingByInnerWord reads a name that says at its end whose secret it is, such as "GITHUB_TOKEN_BOT" or "passwordReader".
func markingByInnerWord(words []string, isVariable bool) marking {
	for i := len(words) - 2; i >= 0 && !isOneOf(words[i+1], aboutWords); i-- {
		word, previous := words[i], ""
		if i > 0 {
			previous = words[i-1]
		}
		switch {
		case word == "password", word == "key" && isOneOf(previous, secretKeyWords):
			return markedInside
		case word == "pass" && previous == "": // As in "PASS_THROUGH".
			return unmarked
		case isVariable && isOneOf(word, " token secret apikey pass passwd pwd "):
			return markedInside
		}
	}
	return unmarked
}

func isPasswordWord(word string) bool {
	endsLikeOne := hasAnySuffix(word, "password", "passwords", "passwd", "passphrase", "pass", "pwd") && !isOneOf(word, notPasswords)
	return endsLikeOne || isOneOf(word, " pw masterauth ")
}

// isSecretKeyWord reads words that are run together, such as "masterkey" or "awssecretkeys".
func isSecretKeyWord(word string) bool {
	kind, ok := strings.CutSuffix(strings.TrimSuffix(word, "s"), "key")
	return ok && hasAnySuffix(kind, strings.Fields(secretKeyWords)...)
}

// mayBeMarked spares most names the work of being split into words.
func mayBeMarked(name string) bool {
	name = strings.ToLower(name)
	stems := [...]string{"pass", "pw", "token", "secret", "key", "credential", "auth", "salt", "psk", "pat", "cookie"}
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
	// plainSetting matches a duration, a decimal fraction or a version, an ARN, and the name of a file.
	plainSetting = regexp.MustCompile(`^((\d{1,6}(\.\d+)?(ns|us|ms|s|m|h|d|w|y))+|v?\d{1,6}(\.\d{1,6})+|arn:[a-z-]+:\S+|` +
		`[a-z0-9_.-]+\.(key|crt|pem|json|yaml|txt))$`)
)

// isSecretValue reports whether text under a marked name is the secret itself, and not a switch or the way to the secret.
func (m marking) isSecretValue(text string) bool {
	switch {
	case m == unmarked, text == "", strings.HasPrefix(text, Hidden):
		return false
	case slices.Contains([]string{"true", "false", "yes", "no", "on", "off", "null", "none", "~"}, strings.ToLower(text)):
		return false
	case m != markedPassword && len(text) <= maxPortDigits && onlyOf(text, unicode.IsDigit): // As in "tokens: 4096".
		return false
	case m != markedPassword && plainSetting.MatchString(text):
		return false
	case m == markedIfRandom && !looksRandom(text) && !isEncodedLogin(text):
		return false
	}
	return !reference.MatchString(text) && !filePath.MatchString(text)
}

// looksRandom reports whether a text has a long run of letters and digits together, which names and settings seldom have.
func looksRandom(text string) bool {
	const shortest = 8
	if strings.Contains(text, "://") {
		return false
	}
	runs := strings.FieldsFunc(text, func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) })
	return slices.ContainsFunc(runs, func(run string) bool {
		return len(run) >= shortest && !onlyOf(run, unicode.IsLetter) && !onlyOf(run, unicode.IsDigit)
	})
}

// login matches "user:password".
var login = regexp.MustCompile(`^[A-Za-z_][\w.@$-]*:([^\s/]\S*)$`)

// isEncodedLogin reports whether a text is a login in base64, as in Docker's configuration.
func isEncodedLogin(text string) bool {
	decoded, err := base64.StdEncoding.DecodeString(text)
	return err == nil && login.Match(decoded)
}
