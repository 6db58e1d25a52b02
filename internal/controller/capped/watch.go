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

// What all children may take together. deploy/manifests has the memory and the disk for it.
const (
	TotalMemory = 1 << 30
	totalDisk   = 3 << 30
	// Only busyChildren may go on after busyTime of processor time, or they would starve the parent.
	busyChildren, busyTime = 2, 10 * time.Second
)

const (
	// A process can take some tens of megabytes between two looks.
	memoryPace = 10 * time.Millisecond
	diskPace   = time.Second
	// blockBytes is the least that a file or folder takes.
	blockBytes = 4 << 10
	// clockTick is the unit of time in /proc, on every architecture that Go runs on.
	clockTick = 10 * time.Millisecond
)

// Usage is what a child takes. Memory and CPU are known on Linux only.
type Usage struct {
	Memory, Disk int64
	CPU          time.Duration
}

func (u Usage) check(limits Usage) error {
	switch {
	case u.Memory > limits.Memory:
		return LimitError(fmt.Sprintf("takes more memory than the limit of %d MiB", limits.Memory>>20))
	case u.CPU > limits.CPU:
		return LimitError(fmt.Sprintf("takes more processor time than the limit of %s", limits.CPU))
	case u.Disk > limits.Disk:
		return LimitError(fmt.Sprintf("takes more disk space than the limit of %d MiB", limits.Disk>>20))
	}
	return nil
}

// watch stops a child that passes a limit, until the context ends.
// A limit on the process's mappings would not do: Go reserves first, and the kernel then lets one mapping of any size through.
func (p *Pool) watch(ctx context.Context, c *child, pid int, dir string, limits Usage) {
	defer p.forget(c)
	sizes := make(chan int64)
	go measureFolder(ctx, dir, sizes)
	var used Usage
	for tick := time.Tick(memoryPace); ; {
		select {
		case <-ctx.Done():
			return
		case used.Disk = <-sizes:
		case <-tick:
			used.Memory, used.CPU = memoryOf(pid), processorTimeOf(pid)
		}
		if err := used.check(limits); err != nil {
			c.stop(err)
			return
		}
		p.note(c, used)
	}
}

func (p *Pool) forget(c *child) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.children, c)
}

// note records what a child takes, and makes room if all of them together take too much.
func (p *Pool) note(c *child, used Usage) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.children[c] = used
	if greediest := toEnd(p.children); greediest != nil {
		greediest.stop(errCrowded)
		delete(p.children, greediest)
	}
}

// toEnd returns the unprotected child that takes most of whatever is short, or nil if nothing is.
func toEnd(children map[*child]Usage) *child {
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

// memoryOf leaves out the pages of the program's file, which all copies share.
func memoryOf(pid int) int64 {
	var size, resident, shared int64
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	if _, err := fmt.Sscan(string(text), &size, &resident, &shared); err != nil {
		return 0
	}
	return (resident - shared) * int64(os.Getpagesize())
}

func processorTimeOf(pid int) time.Duration {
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

// measureFolder has a goroutine of its own, since a walk may take longer than memory can go unwatched.
func measureFolder(ctx context.Context, dir string, sizes chan<- int64) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(diskPace):
		}
		var size int64
		_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
			if err != nil {
				return ctx.Err() // The child has removed it.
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
