package report

import (
	"fmt"

	"dunnage.dev/dunnage/internal/command/split"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/printable"
)

// Split is what split wrote or, with --check, would write. Its text leaves out Error, which is printed as a Failure.
type Split struct {
	split.Result
	Error string `json:"error,omitempty"`
}

func (d Split) print(p *page) {
	signs := map[split.FileState]span{split.FileNew: green.of("+"), split.FileChanged: yellow.of("~"), split.FileStale: red.of("-")}
	counts := map[split.FileState]int{}
	for _, f := range d.Files {
		counts[f.State]++
		if f.State != split.FileSame {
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
		written, removed, unchanged := counts[split.FileNew]+counts[split.FileChanged], counts[split.FileStale], counts[split.FileSame]
		p.prose("", green.strong().of(fmt.Sprintf("%s: %d written, %d removed, %d unchanged.", d.Folder, written, removed, unchanged)))
	}
	if len(d.Values) > 0 {
		p.gap()
		p.prose("", plain.of("Switch the templates' copies off, in the chart's values.yaml or for each install:"))
		for _, value := range d.Values {
			p.line(cyan.of(indent + "--set " + printable.ShellWord(value)))
		}
	}
}
