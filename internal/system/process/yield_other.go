//go:build !linux

package process

// Yield does nothing on this system.
func Yield() {}
