package printable

import (
	"regexp"
	"strings"
)

// plainWord matches what no shell expands or splits. zsh expands a word that starts with "=".
var plainWord = regexp.MustCompile(`^[\w@+,./:-][\w@+=,./:-]*$`)

// ShellWord quotes text for a command that the reader may paste into a POSIX shell.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
