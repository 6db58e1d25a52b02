package helm

import (
	"bytes"
	"regexp"

	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/target"
)

// knownUse matches what may follow ".Capabilities" in a use that depends on no API, or on the one that it spells out.
var knownUse = regexp.MustCompile(`^\.(?:KubeVersion|HelmVersion|APIVersions\.Has +"([\w./-]*)")`)

// apiQuestions is what the text of a chart and its values shows of the APIs that its templates can ask for.
type apiQuestions struct {
	// possible is false for a chart that never mentions Capabilities.
	possible bool
	// named are the APIs that it spells out. open is set if it may ask for any other, as with a name from a variable.
	named target.APIs
	open  bool
}

// apiQuestionsOf reads all files, since "tpl" can make a template of any.
func apiQuestionsOf(files []folder.File) apiQuestions {
	const word, longestUse = "Capabilities", 400
	q := apiQuestions{named: target.APIs{}}
	for _, f := range files {
		for before, after, found := bytes.Cut(f.Data, []byte(word)); found; before, after, found = bytes.Cut(after, []byte(word)) {
			q.possible = true
			// A template reaches the field after a dot, or by its name in quotes. A CRD's descriptions have the word too.
			if len(before) == 0 || !bytes.ContainsAny(before[len(before)-1:], ".\"`") {
				continue
			}
			if use := knownUse.FindSubmatch(after[:min(len(after), longestUse)]); use != nil {
				q.named.Insert(string(use[1]))
			} else {
				q.open = true
			}
		}
	}
	return q
}

// include reports whether the chart may ask for an API.
func (q apiQuestions) include(api string) bool { return q.open || q.named.Has(api) }
