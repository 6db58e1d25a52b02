//go:build !linux

package pages

// ReleaseCode does nothing on this system.
func ReleaseCode() {}
