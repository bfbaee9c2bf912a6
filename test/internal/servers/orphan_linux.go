package servers

import (
	"os/exec"
	"syscall"
)

// dieWithParent keeps a test that panics or times out, and so runs no clean-up, from leaving a server behind.
func dieWithParent(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
