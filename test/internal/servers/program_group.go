package servers

import "testing"

// ProgramGroup is StartGroup for executables, such as that of Build. It asks for each member's path.
func ProgramGroup(t testing.TB, path func() string, flags ...string) *Group {
	t.Helper()
	member := func(_ testing.TB, flags []string) *Process {
		return &Process{path: path(), flags: flags, readyText: readyText}
	}
	return startGroup(t, member, "", flags)
}
