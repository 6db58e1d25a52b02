//go:build unix

package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"
	"text/tabwriter"
	"time"
)

// cost is what one step took.
type cost struct {
	wall, cpu time.Duration
	// peak is the largest resident set, in bytes.
	peak     int64
	requests int
}

// forgetPeak resets this process's peak memory before it starts a command. On Linux a child inherits its parent's peak.
func forgetPeak() {
	debug.FreeOSMemory()
	_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0) // Other systems have no such file.
}

func (c *cost) add(wall time.Duration, process *os.ProcessState) {
	peak := peakOf(process.SysUsage().(*syscall.Rusage))
	c.wall, c.cpu, c.peak = c.wall+wall, c.cpu+process.UserTime()+process.SystemTime(), max(c.peak, peak)
}

func peakOf(usage *syscall.Rusage) int64 {
	if runtime.GOOS == "darwin" {
		return usage.Maxrss
	}
	return usage.Maxrss * 1024
}

// median takes the median of each figure on its own, and the higher of two in the middle.
func median(costs []cost) cost {
	return cost{
		middle(costs, func(c cost) time.Duration { return c.wall }), middle(costs, func(c cost) time.Duration { return c.cpu }),
		middle(costs, func(c cost) int64 { return c.peak }), middle(costs, func(c cost) int { return c.requests }),
	}
}

func middle[T cmp.Ordered](costs []cost, figure func(cost) T) T {
	sorted := slices.SortedFunc(slices.Values(costs), func(a, b cost) int { return cmp.Compare(figure(a), figure(b)) })
	return figure(sorted[len(sorted)/2])
}

// table shows the median cost of each step for several cases, each beside the first.
type table struct {
	steps, cases []string
	costs        map[[2]string][]cost
}

func (t *table) add(name, step string, c cost) {
	if t.costs == nil {
		t.costs = map[[2]string][]cost{}
	}
	if !slices.Contains(t.steps, step) {
		t.steps = append(t.steps, step)
	}
	if !slices.Contains(t.cases, name) {
		t.cases = append(t.cases, name)
	}
	t.costs[[2]string{name, step}] = append(t.costs[[2]string{name, step}], c)
}

func (t *table) print(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(w, "\t\ttime s\tCPU s\tpeak MB\trequests\ttime ratio\tCPU ratio\tadded s\t")
	for _, step := range t.steps {
		first := median(t.costs[[2]string{t.cases[0], step}])
		for i, name := range t.cases {
			c := median(t.costs[[2]string{name, step}])
			fmt.Fprintf(w, "%s\t%s\t%.2f\t%.2f\t%d\t%d\t", step, name, c.wall.Seconds(), c.cpu.Seconds(), c.peak/1e6, c.requests)
			if i > 0 {
				fmt.Fprintf(w, "%.1f\t%.1f\t%+.2f\t\n",
					c.wall.Seconds()/first.wall.Seconds(), c.cpu.Seconds()/first.cpu.Seconds(), (c.wall - first.wall).Seconds())
			} else {
				fmt.Fprintln(w, "\t\t\t")
			}
		}
	}
	return w.Flush()
}
