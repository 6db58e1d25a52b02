package node

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"
)

// adoptOrphans makes this process the parent of each descendant that loses its
// own, so that one which has left its program's group can still be found.
func adoptOrphans() {
	const setChildSubreaper = 36
	_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, setChildSubreaper, 1, 0) // Without it, only the groups are killed.
}

// reapGroup collects the adopted members of a group that has been killed.
func reapGroup(group int) {
	for {
		if _, err := syscall.Wait4(-group, nil, 0, nil); err != nil && !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}

// killOrphans kills this process's children, and those that it inherits from them.
func killOrphans() {
	// One pass may miss a process whose parent is just changing, so stop only after two passes that find none.
	for quiet, deadline := 0, time.Now().Add(2*time.Second); quiet < 2 && time.Now().Before(deadline); quiet++ {
		for _, pid := range livingChildren() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
			quiet = -1
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func livingChildren() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat") // The process may have ended.
		var state string
		var parent int
		afterName := stat[bytes.LastIndexByte(stat, ')')+1:] // The name, in brackets, may contain anything.
		if _, err := fmt.Sscan(string(afterName), &state, &parent); err == nil && parent == os.Getpid() && state != "Z" {
			pids = append(pids, pid)
		}
	}
	return pids
}
