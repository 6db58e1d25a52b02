// Package headroom puts off the first garbage collection of a program that imports it.
//
// The packages of the control plane allocate over 10 MB as they initialise. Collecting that takes a fifth of the CPU time
// of a short command. By the time main runs it is too late, so this package has the project's only init. Go initialises
// packages in the order of their paths, each as soon as its imports are done, and this one imports so little that it
// comes before Kubernetes'.
package headroom

import (
	"os"
	"runtime"
	"runtime/debug"
)

// percent gives a first collection at 32 MB, where Go's default gives one at 4.
const percent = 800

//nolint:gochecknoinits // It must run before the other packages initialise.
func init() { putOff() }

func putOff() {
	if os.Getenv("GOGC") != "" {
		return
	}
	usual := debug.SetGCPercent(percent)
	// The first collection finds this object unreachable, and so restores the setting.
	runtime.AddCleanup(new(*int), func(usual int) { debug.SetGCPercent(usual) }, usual)
}
