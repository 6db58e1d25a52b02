package pages

import (
	"bufio"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// ReleaseCode takes the program's code out of its resident set. Initialising the control plane's packages touches
// two thirds of the file, and most commands never run that code again. The pages stay in the kernel's cache, from
// where those that are needed come back. If anything fails, they merely remain.
func ReleaseCode() {
	smaps, err := os.Open("/proc/self/smaps")
	if err != nil {
		return
	}
	defer func() { _ = smaps.Close() }()
	for _, m := range unchangedMappings(smaps) {
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, m.start, m.end-m.start, syscall.MADV_DONTNEED)
	}
}

type mapping struct{ start, end uintptr }

// unchangedMappings returns the read-only mappings of a file that come before the first writable one, which are the
// program's own. It leaves out one with pages that differ from the file, as after a relocation or a debugger's breakpoint.
func unchangedMappings(smaps io.Reader) (unchanged []mapping) {
	var current mapping
	isAsInFile := false
	for lines := bufio.NewScanner(smaps); lines.Scan(); {
		fields := strings.Fields(lines.Text())
		if len(fields) < 2 {
			return nil
		}
		switch name := fields[0]; {
		case name == "Anonymous:" || name == "Swap:":
			isAsInFile = isAsInFile && fields[1] == "0"
			if name == "Swap:" && isAsInFile { // The kernel gives this line after the other.
				unchanged = append(unchanged, current)
			}
		case strings.HasSuffix(name, ":"):
		case strings.Contains(fields[1], "w"):
			return unchanged
		default:
			const pathField = 5
			current, isAsInFile = parseRange(name)
			isAsInFile = isAsInFile && len(fields) > pathField && strings.HasPrefix(fields[pathField], "/")
		}
	}
	return unchanged
}

func parseRange(text string) (mapping, bool) {
	from, to, _ := strings.Cut(text, "-")
	start, startErr := strconv.ParseUint(from, 16, 0)
	end, endErr := strconv.ParseUint(to, 16, 0)
	return mapping{uintptr(start), uintptr(end)}, startErr == nil && endErr == nil
}
