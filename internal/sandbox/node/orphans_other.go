//go:build !linux

package node

// Only Linux hands a process its orphaned descendants. Elsewhere, one that has
// left its program's group outlives the sandbox.

func adoptOrphans() {}
func reapGroup(int) {}
func killOrphans()  {}
