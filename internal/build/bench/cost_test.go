//go:build linux

package main

import (
	"bytes"
	"os/exec"
	"runtime"
	"testing"
)

func TestACommandIsNotChargedWithTheBenchmarksOwnPeak(t *testing.T) {
	const ballast = 512 << 20
	runtime.KeepAlive(bytes.Repeat([]byte{1}, ballast))
	forgetPeak()
	cmd := exec.CommandContext(t.Context(), "true")
	if err := cmd.Run(); err != nil {
		t.Fatal(err)
	}
	var c cost
	if c.add(0, cmd.ProcessState); c.peak >= ballast {
		t.Errorf("true has a peak of %d MB", c.peak>>20)
	}
}
