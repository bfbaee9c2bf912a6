package servers

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// millraceReady is what Millrace logs once it listens.
const millraceReady = "ready to accept connections"

// Build compiles the millrace program, and returns its path.
func Build(t testing.TB) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "millrace")
	build := exec.Command("go", "build", "-o", path, "./cmd/millrace")
	build.Dir = Root(t)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}
	return path
}

// Program starts an executable from Build.
func Program(t testing.TB, path string, flags ...string) *Process {
	t.Helper()
	return launch(t, &Process{path: path, flags: flags, readyText: millraceReady})
}
