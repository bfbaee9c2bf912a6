package servers

import "testing"

// Main runs a package's tests.
func Main(m *testing.M) { m.Run() }

// Millrace starts Millrace in a child process.
func Millrace(t testing.TB, _ ...string) *Process {
	t.Skip("the server is not wired yet")
	return nil
}

// InProcess starts Millrace inside the test's process, and returns its address.
func InProcess(t testing.TB, flags ...string) string { return Millrace(t, flags...).Addr() }
