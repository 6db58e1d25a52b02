package report

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"
)

const (
	frameTime = 100 * time.Millisecond
	// maxTasks bounds the tasks on screen, however high it is.
	maxTasks = 10
	// settleTime keeps a task that ends at once from flickering past.
	settleTime = 300 * time.Millisecond
	// quietTime is the least time between two plain lines about one task.
	quietTime = 2 * time.Second
)

// Progress tells the user what is going on. On a terminal it redraws a few
// lines in place; elsewhere it adds a line for each thing that happens. It is
// safe for concurrent use. A write that fails is dropped: it must not stop a run.
type Progress struct {
	out   io.Writer
	style Style
	size  func() (width, height int)

	mu          sync.Mutex
	title       string // Empty while no work is under way.
	began       time.Time
	done, total int
	tasks       map[string]*task
	drawn       int
	asking      bool // The cursor is at the end of a question.
	timer       *time.Timer
}

type task struct {
	label, detail string
	// told is when the last plain line about the task was written.
	began, told time.Time
}

// NewProgress returns a Progress that writes to out. Size gives the terminal's
// size of the moment, and is nil if out cannot be redrawn.
func NewProgress(out io.Writer, style Style, size func() (width, height int)) *Progress {
	return &Progress{out: out, style: style, size: size, tasks: map[string]*task{}}
}

// Begin starts a piece of work with this many tasks, or zero if they are not counted.
func (p *Progress) Begin(title string, total int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.title == "" {
		p.began = time.Now()
	}
	p.title, p.done, p.total = title, 0, total
	clear(p.tasks)
	if p.size != nil && p.timer == nil {
		p.timer = time.AfterFunc(frameTime, p.tick)
	}
}

// End takes the work off the screen.
func (p *Progress) End() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.title = ""
	clear(p.tasks)
	p.draw("")
}

// Update adds a task or changes it. Detail, if set, says why the task is waiting.
func (p *Progress) Update(id, label, detail string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tasks[id] == nil {
		p.tasks[id] = &task{began: time.Now()}
	}
	t := p.tasks[id]
	news := detail != "" && detail != t.detail
	t.label, t.detail = label, detail
	if p.size == nil && news {
		p.tell(id, t)
	}
}

// tell writes a task's line to an output that is not redrawn. If the task's last line is less than quietTime old, it
// writes the line later, unless the task has changed or ended by then.
func (p *Progress) tell(id string, t *task) {
	wait := time.Until(t.told.Add(quietTime))
	if wait <= 0 {
		t.told = time.Now()
		p.draw(p.style.render(plain.of(t.label+": "+t.detail)) + "\n")
		return
	}
	detail := t.detail
	time.AfterFunc(wait, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if t.detail == detail && p.tasks[id] == t && time.Since(t.told) >= quietTime {
			p.tell(id, t)
		}
	})
}

// Finish ends a task. The line, if any, is written only to an output that is not redrawn.
func (p *Progress) Finish(id, line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.tasks, id)
	if line == "" {
		return
	}
	p.done++
	if p.size == nil {
		if p.total > 0 {
			line = fmt.Sprintf("[%*d/%d] %s", len(fmt.Sprint(p.total)), p.done, p.total, line)
		}
		p.draw(p.style.render(plain.of(line)) + "\n")
	}
}

// Say writes text that stays on the screen.
func (p *Progress) Say(text string) { p.Print(remark{plain, text}) }

// Print writes a document that stays on the screen.
func (p *Progress) Print(d Document) {
	text := Text(d, p.style)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.draw(text)
}

// Gap writes an empty line.
func (p *Progress) Gap() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.draw("\n")
}

// Ask writes a question, and leaves the cursor at its end.
func (p *Progress) Ask(question string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.draw("\n" + p.style.render(bold.of(question)) + " ")
	p.asking = true
}

// Answered ends a question. Entered says whether the answer ended its line.
func (p *Progress) Answered(entered bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.asking = !entered
	p.draw("")
}

type remark struct {
	tone tone
	text string
}

func (r remark) print(p *page) { p.block("", r.tone, r.text) }

func (p *Progress) tick() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.title == "" {
		p.timer = nil
		return
	}
	p.draw("")
	p.timer.Reset(frameTime)
}

// draw replaces the last frame with the text that stays and a new frame, in one write.
func (p *Progress) draw(stays string) {
	var b strings.Builder
	if p.drawn > 0 {
		// Line by line: some terminals keep in their history a screen that is erased whole.
		b.WriteString("\r" + ansi.EraseEntireLine + strings.Repeat(ansi.CursorUp(1)+ansi.EraseEntireLine, p.drawn))
	}
	if p.asking {
		b.WriteString("\n")
		p.asking = false
	}
	b.WriteString(stays)
	p.drawn = 0
	if p.size != nil && p.title != "" {
		width, height := p.size()
		for _, line := range p.frame(time.Now(), width, height) {
			b.WriteString(line + "\n")
			p.drawn++
		}
	}
	if b.Len() > 0 {
		_, _ = io.WriteString(p.out, b.String())
	}
}
