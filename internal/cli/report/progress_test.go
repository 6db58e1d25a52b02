package report

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/charmbracelet/x/ansi"

	"dunnage.dev/dunnage/plan"
)

func TestProgressInALog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		p := NewProgress(&log, Style{}, nil)
		w := RunProgress{Progress: p, Title: "Applying"}
		event := func(kind plan.EventType, message string) {
			w.Event(plan.Event{Type: kind, Step: "ready", Action: plan.Wait, Ref: operator(), Message: message})
		}
		w.Event(plan.Event{Type: plan.EventWaiting, Message: "another run holds the release"})
		w.Event(plan.Event{Type: plan.EventWalking, Plan: upgrade()})
		w.Event(plan.Event{Type: plan.EventStarted, Step: "widen", Action: plan.Widen, Ref: crd()})
		w.Event(plan.Event{Type: plan.EventFinished, Step: "widen", Action: plan.Widen, Ref: crd()})
		w.Event(plan.Event{Type: plan.EventFinished, Step: "drop", Action: plan.Delete, Ref: crd(), Message: "kept"})
		event(plan.EventStarted, "")
		for i := range 3 {
			event(plan.EventWaiting, fmt.Sprintf("%d of 3 available", i))
		}
		time.Sleep(time.Minute)
		event(plan.EventWaiting, "2 of 3 available")
		event(plan.EventFailed, "it crashes"+unruly+"\nand more")
		w.Event(plan.Event{Type: plan.EventGoingBack, Message: "Deployment shop/operator is not ready"})
		p.End()
		golden(t, "progress.txt", log.String())
	})
}

func TestLinesAreShownWhole(t *testing.T) {
	var log strings.Builder
	lines := Lines{Progress: NewProgress(&log, Style{}, nil)}
	for _, b := range []byte("größe\n\x1b[2J\nunfinished") {
		if _, err := lines.Write([]byte{b}); err != nil {
			t.Fatal(err)
		}
	}
	if want := "größe\n\\x1b[2J\n"; log.String() != want {
		t.Errorf("got %q, want %q", &log, want)
	}
}

func TestFrameFitsAnyScreen(t *testing.T) {
	p := &Progress{style: Style{Colour: true}, title: "Applying", total: 40, began: time.Now(), tasks: map[string]*task{}}
	for i := range 30 {
		p.tasks[fmt.Sprint(i)] = &task{label: "waiting for 部品 " + strings.Repeat("x", 3*i), detail: "0 of 1 available" + unruly}
	}
	for width := 1; width < 200; width += 7 {
		for height := 1; height < 60; height++ {
			lines := p.frame(time.Now(), width, height)
			if len(lines) >= height || len(lines) > 2*maxTasks+2 {
				t.Fatalf("%d lines on a screen of %d", len(lines), height)
			}
			for _, line := range lines {
				if ansi.StringWidth(line) >= width {
					t.Fatalf("%q on a screen of %d columns", line, width)
				}
			}
			if height > 3 && width > 20 && !strings.Contains(lines[len(lines)-1], "more") {
				t.Fatalf("%dx%d does not count what it leaves out: %q", width, height, lines)
			}
		}
	}
}

func TestProgressOnATerminalErasesWhatItDrew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var screen strings.Builder
		p := NewProgress(&screen, Style{}, func() (int, int) { return 80, 24 })
		p.Begin("Applying", 2)
		p.Update("a", "waiting for Deployment shop/operator", "0 of 1 available")
		time.Sleep(time.Second)
		p.Say("this stays")
		p.End()
		time.Sleep(time.Second)
		const erase = "\r\x1b[2K\x1b[A\x1b[2K\x1b[A\x1b[2K"
		frames := strings.Split(screen.String(), erase)
		last := frames[len(frames)-2]
		if !strings.HasPrefix(last, "this stays\n") || !strings.HasSuffix(last, "Applying  0 of 2  1s\n  waiting for Deployment shop/operator  0 of 1 available\n") || frames[len(frames)-1] != "" {
			t.Errorf("%q", screen.String())
		}
	})
}
