package redact

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

var (
	// namedValue matches an environment variable in YAML or JSON, and the ways in which the API server quotes a field's value.
	namedValue = regexp.MustCompile(`(?:\bname"?: ?["']?([\w.-]+)["']?,?\s+value: |"name": ?"([\w.-]+)",\s*"value": ?|` +
		`([\w.-]+)(?:\[\d+\])?(?:: (?:Invalid|Unsupported|Duplicate) value: | in body must be of type \S+: ))` +
		`(?:"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)'|([^\s:,}]+))`)
	xmlElement = regexp.MustCompile(`<([\w.-]+)>([^<\n]+)</`)
	// xmlProperty matches a name and a value that are two attributes, or two elements.
	xmlProperty = regexp.MustCompile(`\b(?:name|key)=["']([\w.-]+)["']\s+value=(?:"([^"\n]*)"|'([^'\n]*)')|` +
		`<name>([\w.-]+)</name>\s*<value>([^<\n]+)</`)
	// definition matches define('NAME', 'value') and settings['name'] = 'value'.
	definition = regexp.MustCompile(`(?:\b(?:define|setenv|setProperty)\(\s*["']([\w.-]+)["']\s*,|\[["']([\w.-]+)["']\]\s*=)\s*` +
		`(?:"((?:[^"\\\n]|\\.)*)"|'((?:[^'\\\n]|\\.)*)')`)
)

// findNamedValues finds values whose names stand apart from them.
func findNamedValues(text string, kind textKind) (spans []span) {
	var matches [][]int
	if strings.Contains(text, "value:") || strings.Contains(text, `"value"`) || strings.Contains(text, " in body ") {
		matches = findNear(text, namedValue)
	}
	if strings.Contains(text, "</") {
		matches = append(matches, findNear(text, xmlElement)...)
	}
	if containsAny(text, " value=", "\tvalue=", "<value>") {
		matches = append(matches, findNear(text, xmlProperty)...)
	}
	if containsAny(text, "define(", "setenv(", "setProperty(", "['", `["`) {
		matches = append(matches, findNear(text, definition)...)
	}
	for _, match := range matches {
		groups := matchedGroups(match)
		name, value := groups[0], groups[1]
		if kind.counts(markingOf(text[name.start:name.end]), text[value.start:value.end]) {
			spans = append(spans, value)
		}
	}
	return spans
}

func containsAny(text string, clues ...string) bool {
	return slices.ContainsFunc(clues, func(clue string) bool { return strings.Contains(text, clue) })
}

// findNear applies a pattern only to the lines that have a marked name, each with the line after it.
// A regular expression would be slow on megabytes of dashboards.
func findNear(text string, pattern *regexp.Regexp) (matches [][]int) {
	start := 0
	for line := range strings.Lines(text) {
		if hasMarkedName(line) {
			end := start + len(line)
			for _, match := range pattern.FindAllStringSubmatchIndex(text[start:end+len(restOfLine(text, end))], -1) {
				for i, offset := range match {
					if offset >= 0 {
						match[i] += start
					}
				}
				matches = append(matches, match)
			}
		}
		start += len(line)
	}
	return matches
}

func hasMarkedName(line string) bool {
	if !mayBeMarked(line) {
		return false
	}
	names := strings.FieldsFunc(line, func(c rune) bool { return c >= utf8.RuneSelf || !isNameByte(byte(c)) })
	return slices.ContainsFunc(names, func(name string) bool { return markingOf(name) != unmarked })
}

// matchedGroups returns those groups of a regular expression that took part in a match.
func matchedGroups(match []int) (groups []span) {
	for i := 2; i < len(match); i += 2 {
		if match[i] >= 0 {
			groups = append(groups, span{match[i], match[i+1]})
		}
	}
	return groups
}

var (
	privateKey    = regexp.MustCompile(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----\s*(.*?)\s*(?:-----END|$)`)
	bearerToken   = regexp.MustCompile(`\b(?:Bearer|Basic) ([\w.~+/=-]{16,})`)
	authorization = regexp.MustCompile(`(?i)authorization["']?: ["']?(?:bearer|basic|token|api-?key|bot|splunk) ([\w.~+/=:-]+)`)
	cookieHeader  = regexp.MustCompile(`(?i)\bcookie["']?: ["']?([\w.-]+=[^\r\n"']+)`)
	passwordHash  = regexp.MustCompile(`\$(?:2[abxy]|apr1|argon2id?|[156])\$[\w./$=,+-]{16,}`)
	mysqlLogin    = regexp.MustCompile(`[\w.-]+:(\S+)@(?:tcp|unix)\(`)
	sqlPassword   = regexp.MustCompile(`(?i)\b(?:password|identified (?:with \w+ )?by) '((?:[^'\n]|'')+)'`)
	curlLogin     = regexp.MustCompile(`\s(?:-u ?|--(?:proxy-)?user[ =])["']?[A-Za-z_$][\w.@${}-]*:([^\s"']+)`)
	netrcLogin    = regexp.MustCompile(`\bmachine \S+\s+login \S+\s+password (\S+)`)
	// clientPassword matches the flags of database clients, which have only a letter.
	clientPassword = regexp.MustCompile(`\b(?:(?:mysql|mariadb)[\w-]*(?: \S+){0,8}? -p|redis-cli(?: \S+){0,8}? -a )["']?([^\s"']+)`)
	// chatWebhook matches the URLs of chat services whose path is all that it takes to post.
	chatWebhook = regexp.MustCompile(`(?:hooks\.slack\.com/\w+/|discord(?:app)?\.com/api/webhooks/|\.office\.com/webhook\w*/|` +
		`api\.telegram\.org/bot)([\w/@:-]+)|/hooks/([A-Za-z0-9]{17}/\w{32,}|[a-z0-9]{26}\b)`)
)

// findFixedForms finds the secrets that have a form of their own. Each is the last group of its pattern, or the whole match.
func findFixedForms(text string) (spans []span) {
	for _, form := range []struct {
		pattern *regexp.Regexp
		clues   []string
	}{
		{privateKey, []string{"PRIVATE KEY"}},
		{bearerToken, []string{"Bearer ", "Basic "}},
		{passwordHash, []string{"$2a$", "$2b$", "$2x$", "$2y$", "$apr1$", "$argon2", "$1$", "$5$", "$6$"}},
		{mysqlLogin, []string{"@tcp(", "@unix("}},
		{authorization, []string{"uthorization", "AUTHORIZATION"}},
		{cookieHeader, []string{"ookie", "OOKIE"}},
		{sqlPassword, []string{"PASSWORD '", "assword '", "IDENTIFIED ", "identified "}},
		{curlLogin, []string{"curl"}},
		{clientPassword, []string{"mysql", "mariadb", "redis-cli"}},
		{netrcLogin, []string{"machine "}},
		{chatWebhook, []string{"hooks.slack.", "hooks/", ".office.com/", ".telegram.org/"}},
	} {
		if !containsAny(text, form.clues...) {
			continue
		}
		for _, match := range form.pattern.FindAllStringSubmatchIndex(text, -1) {
			groups := append([]span{{match[0], match[1]}}, matchedGroups(match)...)
			value := groups[len(groups)-1]
			if !reference.MatchString(text[value.start:value.end]) {
				spans = append(spans, value)
			}
		}
	}
	return spans
}

const documentMarker = "\n---"

var (
	secretKind    = regexp.MustCompile(`kind["']?\s*:\s*[^\n,]{0,20}?\bSecret(List)?\b`)
	secretSection = regexp.MustCompile(`\b(?:data|stringData|annotations)["']?\s*:[ \t]*`)
)

// findSecretManifests finds the data and annotations of each Secret whose manifest is in a text.
// The text is not parsed: a template, or a message that quotes a manifest, is not YAML.
func findSecretManifests(text string) (spans []span) {
	if !strings.Contains(text, "Secret") {
		return nil
	}
	offset := 0
	for document := range strings.SplitAfterSeq(text, documentMarker) {
		for _, s := range secretSections(strings.TrimSuffix(document, documentMarker)) {
			spans = append(spans, span{offset + s.start, offset + s.end})
		}
		offset += len(document)
	}
	return spans
}

func secretSections(document string) (spans []span) {
	if !secretKind.MatchString(document) {
		return nil
	}
	for _, match := range secretSection.FindAllStringIndex(document, -1) {
		section := span{match[1], match[1] + closingBrace(document[match[1]:])}
		if section.start == section.end {
			section = trimmed(document, indentedBlock(document, match[0], match[1]))
		}
		if section.start < section.end {
			spans = append(spans, section)
		}
	}
	return spans
}

// closingBrace returns the length of the map in braces with which a text begins, or zero if it begins otherwise.
func closingBrace(text string) int {
	if !strings.HasPrefix(text, "{") || strings.HasPrefix(text, "{{") {
		return 0
	}
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"', '\'':
			i += closingQuote(text[i:])
		case '{':
			depth++
		case '}':
			depth--
		}
		if depth == 0 {
			return i + 1
		}
	}
	return len(text)
}
