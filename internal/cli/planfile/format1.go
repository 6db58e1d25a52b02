package planfile

import (
	"regexp"
	"strconv"
)

// A file of format 1 has a finding's count and field only in its summary. These patterns match the wording that such
// files were written with, so they never change with today's messages.
var (
	format1Count = regexp.MustCompile(`(\d+)(?: of \d+)? (?:object|instance)s?\b`)
	format1Field = regexp.MustCompile(`^the new schema (?:drops (.+), which|rejects (.+) in) \d+ of \d+ objects`)
)

// migrateFormat1 gives each finding the count and the field by which a run compares it. The digests stay
// empty, so the plan approves the objects that it names, and no more in all than it counts.
func migrateFormat1(f *File) {
	f.Format = format
	for i := range f.Plan.Findings {
		finding := &f.Plan.Findings[i]
		if match := format1Count.FindStringSubmatch(finding.Summary); match != nil {
			finding.Count, _ = strconv.Atoi(match[1]) // These are digits.
		}
		if match := format1Field.FindStringSubmatch(finding.Summary); match != nil {
			finding.Field = match[1] + match[2]
		}
	}
}
