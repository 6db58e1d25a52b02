package redact

import (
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
		isWeb := hasAnySuffix(text[:start+i], "http", "https")
		start += i + len("://")
		login := loginOf(text[start:])
		user, password, hasPassword := strings.Cut(login, ":")
		mayBeToken := !hasPassword || len(user) >= minTokenLength
		if isWeb && mayBeToken && markedPassword.isSecretValue(user) {
			spans = append(spans, span{start, start + len(user)})
		}
		if markedPassword.isSecretValue(password) {
			spans = append(spans, span{start + len(user) + 1, start + len(login)})
		}
	}
}

// loginOf returns what comes before the "@" in a URL with no scheme. People leave "@", "/" and "#" in passwords unescaped.
func loginOf(address string) string {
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
	if at := strings.IndexByte(address, '@'); at >= 0 && !isHost {
		return address[:at]
	}
	return ""
}
