// Package report turns what Dunnage decides and finds into text for people and
// JSON for programs. Both forms are made from the same Document.
package report

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// Document is a result of a command. Its exported fields are its JSON form.
type Document interface {
	print(*page)
}

// Style says what the reader's screen can show. The zero value is plain text.
type Style struct {
	Colour bool
	// Width is the number of columns at which prose wraps. Zero means never.
	Width int
}

// Text returns the document as lines that are safe to write to a terminal.
func Text(d Document, style Style) string {
	p := page{Style: style}
	d.print(&p)
	return p.out.String()
}

// tone is the parameters of an SGR escape sequence. Only the basic colours are used, so that the terminal's own theme
// keeps them readable.
type tone string

const (
	plain  tone = ""
	bold   tone = "1"
	faint  tone = "2"
	red    tone = "31"
	green  tone = "32"
	yellow tone = "33"
	cyan   tone = "36"
)

func (t tone) strong() tone {
	if t == plain {
		return bold
	}
	return bold + ";" + t
}

func (t tone) of(text string) span { return span{t, text} }

// span is a piece of a line in one tone. A page takes text only as spans, so all text goes through Safe.
type span struct {
	tone tone
	text string
}

func (s span) width() int { return ansi.StringWidth(Safe(s.text)) }

func (s Style) render(spans ...span) string {
	var b strings.Builder
	for _, span := range spans {
		if s.Colour && span.tone != plain && span.text != "" {
			b.WriteString("\x1b[" + string(span.tone) + "m" + Safe(span.text) + "\x1b[0m")
		} else {
			b.WriteString(Safe(span.text))
		}
	}
	return strings.TrimRight(b.String(), " ")
}

const indent = "    "

type page struct {
	Style
	out     strings.Builder
	gapOwed bool
	// parts has where each part of a plan starts, for Markdown that has to leave some out.
	parts []partStart
}

// gap puts one empty line between what came before and what comes next, if there are both.
func (p *page) gap() { p.gapOwed = p.out.Len() > 0 }

func (p *page) line(spans ...span) { p.emit(p.render(spans...)) }

func (p *page) emit(rendered string) {
	if p.gapOwed {
		p.out.WriteByte('\n')
		p.gapOwed = false
	}
	p.out.WriteString(rendered + "\n")
}

func (p *page) fits(spans ...span) bool {
	width := 0
	for _, s := range spans {
		width += s.width()
	}
	return p.Width == 0 || width <= p.Width
}

// prose writes a line that wraps between words, so that a name or a flag in it
// can still be copied whole. The lines after the first start with hang.
func (p *page) prose(hang string, spans ...span) {
	if p.Width == 0 {
		p.line(spans...)
		return
	}
	var line []span
	used, bare := 0, true
	for _, s := range spans {
		piece := span{tone: s.tone}
		for word := range strings.SplitAfterSeq(s.text, " ") {
			width := plain.of(strings.TrimSuffix(word, " ")).width()
			if !bare && width > 0 && used+width > p.Width {
				piece.text = strings.TrimRight(piece.text, " ")
				p.line(append(line, piece)...)
				line, piece.text, used = []span{plain.of(hang)}, "", len(hang)
			}
			piece.text += word
			used += plain.of(word).width()
			bare = bare && width == 0
		}
		line = append(line, piece)
	}
	p.line(line...)
}

// block writes text of several lines, each behind the margin.
func (p *page) block(margin string, t tone, text string) {
	for _, line := range lines(text) {
		p.prose(margin+"  ", plain.of(margin), t.of(line))
	}
}

// listWidth is the column at which a list wraps if the width of the screen is unknown.
const listWidth = 120

// list writes names with commas between them, on as many lines as they need.
func (p *page) list(margin string, names []string) {
	defer func(width int) { p.Width = width }(p.Width)
	p.Width = cmp.Or(p.Width, listWidth)
	p.prose(margin, plain.of(margin+strings.Join(names, ", ")))
}

// abridged returns the first few names, and a count of the rest.
func abridged(names []string, shown int) []string {
	if len(names) <= shown+1 {
		return names
	}
	return append(names[:shown:shown], fmt.Sprintf("and %d more", len(names)-shown))
}

func lines(text string) []string {
	var all []string
	for line := range strings.Lines(strings.TrimRight(text, "\r\n")) {
		all = append(all, strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", indent))
	}
	return all
}
