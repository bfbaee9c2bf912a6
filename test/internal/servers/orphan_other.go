//go:build !linux

package servers

import "os/exec"

// dieWithParent needs a parent-death signal, which only Linux has.
func dieWithParent(*exec.Cmd) {}
