package redact

import (
	"encoding/base32"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"sigs.k8s.io/yaml"
)

const (
	// minLength keeps a value such as "1" from blanking out half a message.
	minLength = 4
	// maxPortDigits is the length of the longest number that is taken for a port or a count.
	maxPortDigits = 5
	// A value of this length is searched for inside longer words too. One with only letters or only digits has to be longer.
	minMixedLength, minWordLength = 6, 9
	// maxWholeFile bounds a file that is searched for as a whole. A larger one is found by its lines.
	maxWholeFile = 8 << 10
	// maxManifest bounds the text that is parsed for the values of a Secret in it.
	maxManifest = 256 << 10
)

// commonValues are settings that Secrets often contain beside their passwords, and that ordinary text is full of.
const commonValues = " true false none null enabled disabled enable disable require required prefer always never auto default hidden" +
	" admin administrator root user username guest test demo example password secret token value name data config main master" +
	" debug info warn warning error trace json yaml text http https grpc basic bearer plain opaque standard public private local" +
	" localhost 127.0.0.1 0.0.0.0 prod production stage staging development latest cluster server client service system operator" +
	" postgres postgresql mysql mariadb redis mongodb rabbitmq kafka elastic grafana database kubernetes cluster.local utf8 utf-8 "

func isCommon(value string) bool {
	isPort := len(value) <= maxPortDigits && onlyOf(value, unicode.IsDigit)
	isListed := len(value) < 20 && !strings.Contains(value, " ") && strings.Contains(commonValues, " "+strings.ToLower(value)+" ")
	return isPort || isListed
}

func onlyOf(text string, class func(rune) bool) bool {
	return !strings.ContainsFunc(text, func(c rune) bool { return !class(c) })
}

// isDistinctive reports whether a value is unlikely to be a part of another word by chance.
func isDistinctive(value string) bool {
	if onlyOf(value, unicode.IsLetter) || onlyOf(value, unicode.IsDigit) {
		return len(value) >= minWordLength
	}
	return len(value) >= minMixedLength
}

// index finds any of many values in one pass over a text.
type index struct {
	values map[string]bool
	// lengths has the lengths of the values that begin with the same minLength bytes.
	lengths map[string][]int
}

func (known *index) add(value string) {
	if known.values == nil {
		known.values, known.lengths = map[string]bool{}, map[string][]int{}
	}
	known.values[value] = true
	prefix := value[:minLength]
	if !slices.Contains(known.lengths[prefix], len(value)) {
		known.lengths[prefix] = append(known.lengths[prefix], len(value))
	}
}

func (r *Redactor) findKnown(text string) (spans []span) {
	for start := 0; len(r.known.values) > 0 && start+minLength <= len(text); start++ {
		for _, length := range r.known.lengths[text[start:start+minLength]] {
			end := start + length
			if end > len(text) || !r.known.values[text[start:end]] || r.isName(text[start:end]) {
				continue
			}
			if isDistinctive(text[start:end]) || standsAlone(text, span{start, end}) {
				spans = append(spans, span{start, end})
			}
		}
	}
	return spans
}

// isName reports whether a value is an object's name or a part of one, as a database's host often is.
func (r *Redactor) isName(value string) bool {
	for name := range r.names {
		if strings.Contains(name, value) {
			return true
		}
	}
	return false
}

// standsAlone reports whether a part of a text is a word of its own: "shop" is one in "-u shop", and not in "shop-db".
func standsAlone(text string, s span) bool {
	joins := func(i int) bool { return i >= 0 && i < len(text) && isNameByte(text[i]) && text[i] != '.' }
	return !joins(s.start-1) && !joins(s.end)
}

// learn adds the secrets in a part of an object.
func (r *Redactor) learn(at Place, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			if key != "managedFields" {
				r.learn(at.Field(value, key), item)
			}
		}
	case []any:
		for i, item := range value {
			r.learn(at.Item(value, i), item)
		}
	case string, int64, float64:
		r.learnScalar(at, value)
	}
}

func (r *Redactor) learnScalar(at Place, value any) {
	text := scalarText(value)
	switch {
	case at.secrecy == encodedSecretData:
		decoded, err := base64.StdEncoding.DecodeString(text)
		if err == nil {
			r.learnSecret(string(decoded))
		}
		if err != nil || isDistinctive(string(decoded)) {
			r.search(text) // An embedded Secret may have plain text that happens to be valid base64.
		}
	case at.marking() == markedInside && r.isMarked(at, value):
		r.hasSecrets = true
		r.learnMarked(text)
	case at.secrecy == secretData, r.isMarked(at, value):
		r.learnSecret(text)
	default:
		r.learnMarked(text)
		r.learnManifests(text)
	}
}

// learnSecret adds a value and, since it may be a whole configuration file that a program logs line by line, its parts.
func (r *Redactor) learnSecret(value string) {
	r.hasSecrets = true
	if r.known.values[value] {
		return
	}
	r.learnMarked(value)
	trimmed := strings.TrimSpace(value)
	isOneLine := !strings.Contains(trimmed, "\n")
	if isOneLine || len(trimmed) <= maxWholeFile {
		r.search(trimmed)
	}
	r.learnDerived(value)
	if isOneLine {
		r.search(strings.ReplaceAll(trimmed, " ", "+")) // As in a URL's query.
	}
	if isOneLine && strings.HasPrefix(trimmed, "{") {
		trimmed = strings.NewReplacer(",", "\n", "{", "\n").Replace(trimmed) // Each field of JSON is like a line of a file.
	}
	for line := range strings.Lines(trimmed) {
		r.learnLine(strings.TrimSpace(line))
	}
}

// learnDerived adds what a template's functions make of a secret, and that findEncoded cannot decode.
func (r *Redactor) learnDerived(value string) {
	r.learnDigests(value)
	if len(value) >= minLength && len(value) <= maxWholeFile {
		encoded := base32.StdEncoding.EncodeToString([]byte(value))
		r.search(encoded)
		r.search(strings.TrimRight(encoded, "="))
	}
}

// variable matches the start of a line of a .env file.
var variable = regexp.MustCompile(`^(?:export )?([A-Z][A-Z0-9_]*)=`)

// learnLine adds one line of a secret file, and its value. It leaves out the lines
// that any file might have, such as "port: 5432", "[default]" or a comment.
func (r *Redactor) learnLine(line string) {
	if line == "" || strings.ContainsAny(line[:1], "#[") || strings.HasPrefix(line, "-----") {
		return
	}
	value := strings.TrimRight(line, "=") // The padding of base64 is no separator.
	if i := strings.IndexAny(value, ":="); i >= 0 {
		value = value[i+1:]
	}
	value = strings.Trim(value, ` "',;{}[]|-`)
	if len(value) < minLength || isCommon(value) {
		return
	}
	r.search(line)
	if plainSetting.MatchString(value) || strings.HasPrefix(value, "//") || filePath.MatchString(value) {
		return
	}
	if match := login.FindStringSubmatch(line); match != nil {
		r.search(match[1])
	}
	if len(value) < minWordLength || strings.Contains(value, " ") {
		return
	}
	name := variable.FindStringSubmatch(line)
	isOpaqueVariable := name != nil && !hasOneOf(wordsOf(name[1]), aboutWords) && !onlyOf(value, unicode.IsLetter)
	isCode := strings.ContainsFunc(value, unicode.IsDigit) && !strings.ContainsAny(value, ".-")
	if isOpaqueVariable || isCode || looksRandom(value) {
		r.search(value)
	}
}

func (r *Redactor) learnMarked(text string) {
	for _, s := range findMarked(text, asFileToLearn) {
		r.hasSecrets = true
		value := text[s.start:s.end]
		r.search(value)
		r.learnDerived(value)
		for _, encoding := range escapings() {
			if decoded, changed := encoding.decode(value); changed {
				r.search(decoded.text)
			}
		}
	}
}

// learnManifests adds the values of Secrets whose manifests are in a text, as in a ConfigMap that an operator applies.
func (r *Redactor) learnManifests(text string) {
	if len(findSecretManifests(text)) == 0 {
		return
	}
	r.hasSecrets = true
	for document := range strings.SplitSeq(text, documentMarker) {
		var object map[string]any
		if len(document) <= maxManifest && yaml.Unmarshal([]byte(document), &object) == nil {
			r.learn(Place{}, object)
		}
	}
}

// search has a value hidden wherever it appears, unless that would blank out ordinary text.
func (r *Redactor) search(value string) {
	tooCommon := !r.evenCommon && isCommon(value)
	if len(value) >= minLength && !tooCommon {
		r.known.add(value)
	}
}
