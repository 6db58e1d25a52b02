package runtime

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A cgroup would be exact, but most users may not make one, and it would outlive a kill. So the init measures.
const measurePeriod = 100 * time.Millisecond

// setLimits sets the bounds that the kernel can keep without a cgroup.
func setLimits() error {
	// A core dump may be handed to a program of the machine, which keeps it.
	err := unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{})
	if !countsThreadsByNamespace() {
		return err
	}
	// This stops a fork bomb between two measurements, unless the user is root.
	var threads unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NPROC, &threads); err != nil {
		return err
	}
	most := min(threads.Max, 2*MaxThreads)
	return errors.Join(err, unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: most, Max: most}))
}

// countsThreadsByNamespace reports whether this is Linux 5.14 or newer. An older one counts all of the user's threads.
func countsThreadsByNamespace() bool {
	var system unix.Utsname
	var major, minor int
	if unix.Uname(&system) == nil {
		_, _ = fmt.Sscanf(unix.ByteSliceToString(system.Release[:]), "%d.%d", &major, &minor)
	}
	return slices.Compare([]int{major, minor}, []int{5, 14}) >= 0
}

// enforceBounds kills the container's processes once they pass a bound.
func (p *initProcess) enforceBounds(memory int64) {
	if memory <= 0 || memory > MaxMemory {
		memory = MaxMemory
	}
	for range time.Tick(measurePeriod) {
		processes := otherProcesses()
		exceeded := Exit{TooManyThreads: len(processes) > MaxThreads}
		if !exceeded.TooManyThreads {
			status := sumFields(processes, "status")
			exceeded.TooManyThreads = status["Threads"] > MaxThreads
			exceeded.OutOfMemory = (status["RssAnon"]+status["RssShmem"])<<10 > memory && sharesOfMemory(processes) > memory
		}
		if exceeded.OutOfMemory || exceeded.TooManyThreads {
			p.mu.Lock()
			p.exceeded = exceeded
			p.mu.Unlock()
			_ = unix.Kill(-1, unix.SIGKILL) // Every process of this PID namespace but this one.
		}
	}
}

// sharesOfMemory counts a page once, however many forked processes share it. It is too slow for every measurement.
func sharesOfMemory(processes []string) int64 {
	shares := sumFields(processes, "smaps_rollup")
	return (shares["Pss_Anon"] + shares["Pss_Shmem"]) << 10
}

// otherProcesses returns the folders in /proc of all processes but the init.
func otherProcesses() []string {
	folders, _ := filepath.Glob("/proc/[0-9]*") // The pattern is valid.
	return slices.DeleteFunc(folders, func(folder string) bool { return folder == "/proc/1" })
}

// sumFields adds up lines such as "RssAnon: 12 kB" over one file of each process.
func sumFields(processes []string, file string) map[string]int64 {
	sums := map[string]int64{}
	for _, folder := range processes {
		text, _ := os.ReadFile(filepath.Join(folder, file)) // The process may have ended.
		for line := range strings.Lines(string(text)) {
			name, value, _ := strings.Cut(line, ":")
			if number, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(value), " kB"), 10, 64); err == nil {
				sums[name] += number
			}
		}
	}
	return sums
}
