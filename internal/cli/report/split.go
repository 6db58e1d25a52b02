package report

import (
	"fmt"

	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/plan"
)

// FileState says how a file on disk stands to the one that split makes.
type FileState string

// The states of a file, before it is written.
const (
	FileSame    FileState = "unchanged"
	FileNew     FileState = "new"
	FileChanged FileState = "changed"
	FileStale   FileState = "stale" // An earlier run wrote it, and this one does not.
)

// File is one file of a split.
type File struct {
	Path  string    `json:"path"`
	State FileState `json:"state"`
}

// Split is what split wrote or, with --check, would write. Its text leaves out Error, which Failure says.
type Split struct {
	Folder  string `json:"folder"`
	Written bool   `json:"written"`
	Files   []File `json:"files"`
	// Values are those that switch a chart's own copies of the CRDs off, as "key=value".
	Values   []string      `json:"values,omitempty"`
	Findings plan.Findings `json:"findings"`
	Error    string        `json:"error,omitempty"`
}

// Differing returns the number of files that are not as they should be.
func (d Split) Differing() (n int) {
	for _, f := range d.Files {
		if f.State != FileSame {
			n++
		}
	}
	return n
}

func (d Split) print(p *page) {
	signs := map[FileState]span{FileNew: green.of("+"), FileChanged: yellow.of("~"), FileStale: red.of("-")}
	counts := map[FileState]int{}
	for _, f := range d.Files {
		if counts[f.State]++; f.State != FileSame {
			p.line(signs[f.State], plain.of(" "+f.Path))
		}
	}
	p.findings(d.Findings)
	p.gap()
	switch {
	case d.Error != "":
		return
	case d.Differing() == 0:
		p.prose("", green.strong().of(fmt.Sprintf("%s is up to date, with %s.", d.Folder, tally.Of(len(d.Files), "file"))))
	default:
		p.prose("", green.strong().of(fmt.Sprintf("%s: %d written, %d removed, %d unchanged.", d.Folder, counts[FileNew]+counts[FileChanged], counts[FileStale], counts[FileSame])))
	}
	if len(d.Values) > 0 {
		p.gap()
		p.prose("", plain.of("Switch the templates' copies off, in the chart's values.yaml or for each install:"))
		for _, value := range d.Values {
			p.line(cyan.of(indent + "--set " + shellWord(value)))
		}
	}
}
