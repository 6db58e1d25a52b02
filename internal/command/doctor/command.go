package doctor

import (
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/object/printable"
)

// Line returns the command as it can be pasted into a POSIX shell.
func (r Repair) Line() string {
	words := make([]string, len(r.Command))
	for i, word := range r.Command {
		words[i] = printable.ShellWord(word)
	}
	return strings.Join(words, " ")
}

// WithFlags returns the report with flags added to each repair: connection to every command, since kubectl and dunnage
// spell those alike, and own to the commands of dunnage.
func (r Report) WithFlags(connection, own []string) Report {
	r.Findings = slices.Clone(r.Findings)
	for i := range r.Findings {
		repairs := slices.Clone(r.Findings[i].Repairs)
		for j, repair := range repairs {
			if repair.Command[0] == "dunnage" {
				repair.Command = slices.Concat(repair.Command, own)
			}
			repairs[j].Command = slices.Concat(repair.Command, connection)
		}
		r.Findings[i].Repairs = repairs
	}
	return r
}
