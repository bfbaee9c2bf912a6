package storage

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/replica/durable"
	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

var writeSample = flag.Bool("write-sample", false, "write the current format's sample folder from testdata/sample.txt")

// A sample is a data folder, and a file of queries, each followed by its reply.
const (
	answersName = "answers.txt"
	replyPrefix = "  -> "
)

func TestEveryFormatOpensWhole(t *testing.T) {
	for version := 1; version <= durable.FormatVersion; version++ {
		sample := fmt.Sprintf("testdata/format-%d", version)
		if *writeSample && version == durable.FormatVersion {
			write(t, sample)
		}
		t.Run(filepath.Base(sample), func(t *testing.T) {
			dir := t.TempDir()
			must.Succeed(t, os.CopyFS(dir, os.DirFS(sample)))
			millrace(t, 0, "is sound", "check", dir)
			// The first start replays the log. The second reads what the first saved.
			server := servers.Millrace(t, "--dir", dir)
			checkAnswers(t, server, sample)
			server.Stop()
			server.Start()
			checkAnswers(t, server, sample)
		})
	}
}

func checkAnswers(t *testing.T, server *servers.Process, sample string) {
	t.Helper()
	conn, answers := wire.Connect(t, server.Addr()), lines(t, filepath.Join(sample, answersName))
	for i := 0; i < len(answers); i += 2 {
		if got := replyPrefix + conn.Ask(t, answers[i]); got != answers[i+1] {
			t.Errorf("%s\ngot  %.300s\nwant %.300s", answers[i], got, answers[i+1])
		}
	}
}

// lines returns a file's lines, without blank ones and comments.
func lines(t *testing.T, path string) (lines []string) {
	t.Helper()
	content, err := os.ReadFile(path)
	must.Succeed(t, err)
	for line := range strings.SplitSeq(string(content), "\n") {
		if line != "" && line[0] != '#' {
			lines = append(lines, line)
		}
	}
	return lines
}

// write runs sample.txt on a new server, and keeps what killing it leaves.
func write(t *testing.T, sample string) {
	t.Helper()
	server := servers.Millrace(t, "--block-size", "2kb", "--checkpoint-size", "128kb")
	conn := wire.Connect(t, server.Addr())
	var answers strings.Builder
	for _, line := range lines(t, "testdata/sample.txt") {
		if query, ok := strings.CutPrefix(line, "? "); ok {
			fmt.Fprintf(&answers, "%s\n%s%s\n", query, replyPrefix, conn.Ask(t, query))
			continue
		}
		var times int
		if _, err := fmt.Sscanf(line, "%d x", &times); err == nil {
			_, line, _ = strings.Cut(line, " x ")
		}
		for i := range max(1, times) {
			if reply := conn.Ask(t, strings.ReplaceAll(line, "%", fmt.Sprint(i+1))); reply[0] == '-' {
				t.Fatalf("%s: %s", line, reply)
			}
		}
	}
	server.Kill()
	if blobs, _ := filepath.Glob(filepath.Join(server.Dir, durable.FolderName, "store", "*.blob")); len(blobs) == 0 {
		t.Fatal("the sample has no blob file")
	}
	must.Succeed(t, os.RemoveAll(sample))
	must.Succeed(t, os.CopyFS(filepath.Join(sample, durable.FolderName), os.DirFS(filepath.Join(server.Dir, durable.FolderName))))
	must.Succeed(t, os.WriteFile(filepath.Join(sample, answersName), []byte(answers.String()), 0o600))
}
