package capped

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// The limits for all children together. The Deployment in deploy/manifests has enough memory and disk for them.
const (
	TotalMemory = 1 << 30
	totalDisk   = 3 << 30
	// At most busyChildren may continue after using busyTime of CPU. More would starve the parent.
	busyChildren, busyTime = 2, 10 * time.Second
)

const (
	// Even at this interval, a process can allocate some tens of megabytes between two measurements.
	memoryInterval = 10 * time.Millisecond
	diskInterval   = time.Second
	// blockBytes is the least that a file or folder takes.
	blockBytes = 4 << 10
	// clockTick is the unit of time in /proc, on every architecture that Go runs on.
	clockTick = 10 * time.Millisecond
)

// Usage is the resources that a child uses. Memory and CPU are measured on Linux only.
type Usage struct {
	Memory, Disk int64
	CPU          time.Duration
}

func (u Usage) check(limits Usage) error {
	switch {
	case u.Memory > limits.Memory:
		return LimitError(fmt.Sprintf("takes more memory than the limit of %d MiB", limits.Memory>>20))
	case u.CPU > limits.CPU:
		return LimitError(fmt.Sprintf("takes more CPU time than the limit of %s", limits.CPU))
	case u.Disk > limits.Disk:
		return LimitError(fmt.Sprintf("takes more disk space than the limit of %d MiB", limits.Disk>>20))
	}
	return nil
}

// watch measures a child until the context ends, and stops it if it exceeds a limit. An rlimit would
// not do: Go reserves address space first, and the kernel then lets one mapping of any size through.
func (p *Pool) watch(ctx context.Context, c *child, pid int, dir string, limits Usage) {
	defer p.forget(c)
	sizes := make(chan int64)
	go measureFolder(ctx, dir, sizes)
	var used Usage
	for tick := time.Tick(memoryInterval); ; {
		select {
		case <-ctx.Done():
			return
		case used.Disk = <-sizes:
		case <-tick:
			used.Memory, used.CPU = memoryOf(pid), cpuTimeOf(pid)
		}
		if err := used.check(limits); err != nil {
			c.stop(err)
			return
		}
		p.updateUsage(c, used)
	}
}

func (p *Pool) forget(c *child) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.children, c)
}

// updateUsage records what a child uses, and evicts a child if all of them together use too much.
func (p *Pool) updateUsage(c *child, used Usage) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.children[c] = used
	if greediest := chooseEviction(p.children); greediest != nil {
		greediest.stop(errEvicted)
		delete(p.children, greediest)
	}
}

// chooseEviction returns the unprotected child that uses most of the resource that is exhausted, or nil if none is exhausted.
func chooseEviction(children map[*child]Usage) *child {
	var total Usage
	busy := 0
	for _, used := range children {
		total.Memory, total.Disk = total.Memory+used.Memory, total.Disk+used.Disk
		if used.CPU > busyTime {
			busy++
		}
	}
	var amount func(Usage) int64
	switch {
	case total.Memory > TotalMemory:
		amount = func(u Usage) int64 { return u.Memory }
	case total.Disk > totalDisk:
		amount = func(u Usage) int64 { return u.Disk }
	case busy > busyChildren:
		amount = func(u Usage) int64 { return int64(u.CPU) }
	default:
		return nil
	}
	var greediest *child
	for c, used := range children {
		takesMore := greediest == nil || amount(used) > amount(children[greediest])
		if takesMore && !c.protected {
			greediest = c
		}
	}
	return greediest
}

// memoryOf returns a process's resident memory, without the pages of the executable, which all children share.
func memoryOf(pid int) int64 {
	var size, resident, shared int64
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	if _, err := fmt.Sscan(string(text), &size, &resident, &shared); err != nil {
		return 0
	}
	return (resident - shared) * int64(os.Getpagesize())
}

func cpuTimeOf(pid int) time.Duration {
	const userField, systemField = 11, 12 // Counted from after the program's name, which may have spaces.
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:]))
	if len(fields) <= systemField {
		return 0
	}
	user, _ := strconv.Atoi(fields[userField])
	system, _ := strconv.Atoi(fields[systemField])
	return time.Duration(user+system) * clockTick
}

// measureFolder runs in its own goroutine, because walking a folder may take longer than memory can safely go unmeasured.
func measureFolder(ctx context.Context, dir string, sizes chan<- int64) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(diskInterval):
		}
		var size int64
		_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
			if err != nil {
				return ctx.Err() // The child has removed the entry meanwhile.
			}
			if info, err := entry.Info(); err == nil {
				size += max(info.Size(), blockBytes)
			}
			return ctx.Err()
		})
		select {
		case <-ctx.Done():
		case sizes <- size:
		}
	}
}
