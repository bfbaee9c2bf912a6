package servers

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// readyText is in the line that Redis and every version of Millrace log once they
// listen. Version 0.1.0 begins that line in lower case.
const readyText = " to accept connections"

// AwaitReady reads a server's log until the server listens or the log ends, and
// returns what it has read.
func AwaitReady(log io.Reader) (text string, ready bool) {
	for lines := bufio.NewScanner(log); !ready && lines.Scan(); {
		text += lines.Text() + "\n"
		ready = strings.Contains(lines.Text(), readyText)
	}
	return text, ready
}

// built is the program that a package's tests share, since linking takes seconds.
// Main removes it.
var built struct {
	once sync.Once
	dir  string
	err  error
}

// Build compiles the millrace program, and returns its path.
func Build(t testing.TB) string {
	t.Helper()
	root := Root(t)
	built.once.Do(func() {
		built.dir, built.err = os.MkdirTemp("", "millrace-build")
		if built.err != nil {
			return
		}
		build := exec.Command("go", "build", "-o", built.dir, "./cmd/millrace")
		build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED=0")
		if output, err := build.CombinedOutput(); err != nil {
			built.err = fmt.Errorf("go build: %w\n%s", err, output)
		}
	})
	if built.err != nil {
		t.Fatal(built.err)
	}
	return filepath.Join(built.dir, "millrace")
}

// Run runs the program to its end, checks its exit status, and returns its output.
func Run(t testing.TB, wantStatus int, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), Build(t), args...)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != wantStatus {
		t.Fatalf("millrace %v: %v, want status %d:\n%s", args, err, wantStatus, output)
	}
	return string(output)
}

// Program starts an executable from Build.
func Program(t testing.TB, path string, flags ...string) *Process {
	t.Helper()
	return launch(t, &Process{path: path, flags: flags, readyText: readyText})
}
