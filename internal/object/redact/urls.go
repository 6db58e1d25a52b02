package redact

import (
	"regexp"
	"strconv"
	"strings"
)

// minTokenLength is the length from which the user of a URL is taken for a token, as in https://TOKEN@git.example.com.
const minTokenLength = 16

// findLogins finds the password or token of each URL.
func findLogins(text string) (spans []span) {
	for start := 0; ; {
		i := strings.Index(text[start:], "://")
		if i < 0 {
			return spans
		}
		scheme := text[:start+i]
		takesToken := hasAnySuffix(scheme, "http", "https", "ws", "wss", "redis", "rediss", "valkey", "nats", "tls")
		start += i + len("://")
		userInfo := loginOf(text[start:], hasAnySuffix(scheme, "postgres", "postgresql", "mysql", "mongodb", "redis", "rediss", "amqp", "amqps"))
		user, password, hasPassword := strings.Cut(userInfo, ":")
		mayBeToken := !hasPassword || len(user) >= minTokenLength
		if takesToken && mayBeToken && markedPassword.isSecretValue(user) {
			spans = append(spans, span{start, start + len(user)})
		}
		if markedPassword.isSecretValue(password) {
			spans = append(spans, span{start + len(user) + 1, start + len(userInfo)})
		}
	}
}

// loginOf returns what comes before the "@" in a URL with no scheme. People leave "@", "/" and "#" in passwords unescaped.
func loginOf(address string, isDatabase bool) string {
	const longest = 4 << 10
	address = address[:min(len(address), longest)]
	if end := strings.IndexAny(address, " \t\r\n\""); end >= 0 {
		address = address[:end]
	}
	authority := address
	if end := strings.IndexAny(address, "/?#"); end >= 0 {
		authority = address[:end]
	}
	if at := strings.LastIndexByte(authority, '@'); at >= 0 {
		return address[:at]
	}
	_, port, hasColon := strings.Cut(authority, ":")
	_, err := strconv.Atoi(port)
	isHost := !hasColon || err == nil || strings.ContainsAny(authority, "[,$")
	at := strings.IndexByte(address, '@')
	if at < 0 {
		return ""
	}
	// A password may begin like a port. No fragment follows a port, and only the query of a database's URL has an "@".
	pathHasAt := isDatabase && !strings.Contains(address[:at], "=")
	isNoPort := address[len(authority)] == '#' || pathHasAt
	beginsWithDigits := err == nil && isNoPort
	if !isHost || beginsWithDigits {
		return address[:at]
	}
	return ""
}

var hostAndPort = regexp.MustCompile(`^[\w.-]+:\d{2,5}\b`)

// findBareLogins finds the password in user:password@host:port, which has no scheme.
func findBareLogins(text string) (spans []span) {
	const longest = 256
	for at := range len(text) {
		if text[at] != '@' {
			continue
		}
		host := text[at+1 : min(len(text), at+longest)]
		if strings.HasPrefix(host, "sha256:") || !hostAndPort.MatchString(host) {
			continue
		}
		word := text[max(0, at-longest):at]
		word = word[strings.LastIndexAny(word, " \t\r\n\"'")+1:]
		user, password, _ := strings.Cut(word, ":")
		if user != "" && !strings.Contains(word, "://") && markedPassword.isSecretValue(password) {
			spans = append(spans, span{at - len(password), at})
		}
	}
	return spans
}
