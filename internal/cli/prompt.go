package cli

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/cli/report"
)

var (
	errNoTerminal = errors.New("there is no terminal to ask on; pass --yes to go ahead without a prompt")
	errDeclined   = errors.New("not confirmed")
)

// keyboard returns the terminal from which an answer can be read, or nil if there is none.
func (a *app) keyboard() io.ReadCloser {
	if isTerminal(a.In) && !a.stdinTaken {
		return io.NopCloser(a.In)
	}
	if a.stdinTaken && isTerminal(a.Err) {
		if tty, err := os.Open("/dev/tty"); err == nil {
			return tty
		}
	}
	return nil
}

// confirm shows what is about to be done and, unless yes is set, asks.
func (a *app) confirm(ctx context.Context, d report.Document, question string, yes bool) error {
	if yes {
		return a.preview(d, false)
	}
	keyboard := a.keyboard()
	if keyboard == nil {
		return errors.Join(a.preview(d, false), errNoTerminal)
	}
	defer func() { _ = keyboard.Close() }()
	if err := a.preview(d, true); err != nil {
		return err
	}
	a.progress.Ask(question + " [y/N]")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(keyboard).ReadString('\n') // The end of input is a no.
		answer <- line
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case line := <-answer:
		a.progress.Answered(strings.HasSuffix(line, "\n"))
		if !slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(line))) {
			return errDeclined
		}
		return nil
	}
}
