package servers

import "testing"

// Released starts the last release of Millrace.
func Released(t testing.TB, flags ...string) *Process {
	t.Helper()
	return launch(t, releasedProcess(t, flags))
}

func releasedProcess(t testing.TB, flags []string) *Process {
	t.Helper()
	return &Process{path: Tool(t, "released/millrace"), flags: flags, readyText: "ready to accept connections"}
}

// StartReleasedCluster is StartCluster with the last release of Millrace.
func StartReleasedCluster(t testing.TB, password string, flags ...string) *Cluster {
	t.Helper()
	return startCluster(t, releasedProcess, password, flags)
}

// Upgrade starts this version of Millrace in place of a server that has ended.
func (p *Process) Upgrade() {
	p.t.Helper()
	current := millraceProcess(p.t, p.flags)
	p.path, p.env, p.readyText = current.path, current.env, current.readyText
	p.Start()
}
