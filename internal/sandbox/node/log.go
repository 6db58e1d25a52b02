package node

import (
	"bufio"
	"fmt"
	"os"
	"sync"
	"time"
)

const (
	// keptLines bounds the memory that a talkative program can take.
	keptLines = 5000
	// longestLine is the length at which a line of a program's output is split.
	longestLine = 16 << 10
)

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

// pipeLines returns a file for a program to print to, and calls output for each line. Once the program has ended, drain
// waits for the last line and closes the file.
func pipeLines(output func(string)) (writer *os.File, drain func(), err error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		for lines := bufio.NewReaderSize(reader, longestLine); ; {
			text, _, err := lines.ReadLine()
			if err != nil {
				return
			}
			output(string(text))
		}
	}()
	return writer, func() {
		_ = writer.Close()
		// A descendant that outlives the program may keep the pipe open for ever.
		select {
		case <-drained:
		case <-time.After(time.Second):
		}
		_ = reader.Close()
	}, nil
}

// printer returns what takes each line of a run's output: its log, and whoever watches the sandbox.
func (c *container) printer(log *log) func(string) {
	pod, watcher := c.pod.object, c.pod.node.host.Output
	return func(text string) {
		log.add(text)
		_, _ = fmt.Fprintf(watcher, "%s/%s: %s\n", pod.Namespace, pod.Name, text)
	}
}
