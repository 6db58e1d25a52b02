package cli

import (
	"io"
	"os"

	"golang.org/x/term"

	"dunnage.dev/dunnage/internal/cli/report"
)

// terminal returns the descriptor of a stream that is a terminal.
func terminal(stream any) (fd int, ok bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

func isTerminal(stream any) bool {
	_, ok := terminal(stream)
	return ok
}

// screen returns a function that gives the stream's size, or nil if the stream
// is not a terminal that takes escape sequences.
func screen(w io.Writer) func() (width, height int) {
	fd, ok := terminal(w)
	if !ok || os.Getenv("TERM") == "dumb" {
		return nil
	}
	return func() (int, int) {
		width, height, err := term.GetSize(fd)
		if err != nil || width == 0 || height == 0 {
			return 80, 24
		}
		return width, height
	}
}

func styleOf(w io.Writer) report.Style {
	size := screen(w)
	if size == nil {
		return report.Style{}
	}
	width, _ := size()
	return report.Style{Colour: os.Getenv("NO_COLOR") == "", Width: width}
}

func newProgress(w io.Writer) *report.Progress {
	return report.NewProgress(w, styleOf(w), screen(w))
}
