package node

import (
	"sync"
	"time"
)

// keptLines bounds the memory that a talkative program can take.
const keptLines = 5000

// log is the output of one run of a container.
type log struct {
	mu      sync.Mutex
	lines   []line
	dropped int
	more    chan struct{} // Closed and replaced on each line; nil after the last.
}

type line struct {
	at   time.Time
	text string
}

func newLog() *log { return &log{more: make(chan struct{})} }

func (l *log) add(text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, line{time.Now(), text})
	if len(l.lines) > keptLines {
		l.lines = l.lines[1:]
		l.dropped++
	}
	if l.more != nil {
		close(l.more)
		l.more = make(chan struct{})
	}
}

// close ends each request that follows the log. The log is nil if its container never ran.
func (l *log) close() {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.more != nil {
		close(l.more)
		l.more = nil
	}
}

// from returns the lines from a position on, the position after them, and a
// channel to wait on for more, which is nil if there will be none.
func (l *log) from(position int) (lines []line, next int, more <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lines[max(0, position-l.dropped):], l.dropped + len(l.lines), l.more
}
