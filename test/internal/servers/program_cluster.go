package servers

import "testing"

// executables asks for each server's path.
func executables(path func() string) processMaker {
	return func(_ testing.TB, flags []string) *Process {
		return &Process{path: path(), flags: flags, readyText: readyText}
	}
}

// ProgramCluster is StartCluster for executables, such as that of Build. It asks for each member's path.
func ProgramCluster(t testing.TB, path func() string, flags ...string) *Cluster {
	t.Helper()
	return startCluster(t, executables(path), "", flags)
}

// ProgramNode is Node for the executable of Build.
func ProgramNode(t testing.TB, port int, flags ...string) *Process {
	t.Helper()
	return startNode(t, executables(func() string { return Build(t) }), port, flags)
}

// ProgramSharded is StartSharded for the executable of Build.
func ProgramSharded(t testing.TB, size, shards int, flags ...string) []*Process {
	t.Helper()
	return startSharded(t, executables(func() string { return Build(t) }), size, shards, flags)
}
