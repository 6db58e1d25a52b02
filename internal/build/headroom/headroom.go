// Package headroom puts off the first garbage collection of a program that imports it.
//
// The packages of the control plane allocate over 10 MB as they initialise, and
// collecting that is a large part of a short run. Only a variable's initialiser
// runs early enough to prevent it: Go takes packages in the order of their
// paths, each as soon as its imports are done.
package headroom

import (
	"os"
	"runtime"
	"runtime/debug"
)

// percent gives a first collection at 32 MB, where Go's default gives one at 4.
const percent = 800

var _ = putOff()

func putOff() bool {
	if os.Getenv("GOGC") != "" {
		return false
	}
	usual := debug.SetGCPercent(percent)
	// The first collection finds this object unreachable.
	runtime.AddCleanup(new(*int), func(usual int) { debug.SetGCPercent(usual) }, usual)
	return true
}
