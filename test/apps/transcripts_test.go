package apps

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

var (
	consoleBlock = regexp.MustCompile("(?s)```console(\n.*?)\n```")
	// A Unix time in milliseconds, alone or as an entry's ID, differs from run to run.
	timeOrID = regexp.MustCompile(`\b\d{13}(-\d+)?\b`)
)

// TestTranscripts types a page's "> COMMAND" lines into redis-cli, on one empty
// server, and expects the lines that follow each.
func TestTranscripts(t *testing.T) {
	if *onRedis {
		t.Skip("the pages use commands that Redis lacks")
	}
	for _, page := range []string{"README.md", "docs/queues.md"} {
		t.Run(page, func(t *testing.T) {
			text, err := os.ReadFile(filepath.Join(servers.Root(t), page))
			if err != nil {
				t.Fatal(err)
			}
			blocks := consoleBlock.FindAllStringSubmatch(string(text), -1)
			if len(blocks) == 0 {
				t.Fatal("the page has no transcript")
			}
			_, port := start(t)
			for _, block := range blocks {
				for _, exchange := range strings.Split(block[1], "\n> ")[1:] {
					line, want, _ := strings.Cut(exchange, "\n")
					got := strings.TrimSpace(typeIntoCLI(t, port, line))
					if timeOrID.ReplaceAllString(got, "TIME") != timeOrID.ReplaceAllString(strings.TrimSpace(want), "TIME") {
						t.Fatalf("> %s\n%s\nbut the page shows:\n%s", line, got, want)
					}
				}
			}
		})
	}
}

func typeIntoCLI(t *testing.T, port, line string) string {
	t.Helper()
	args, err := wire.Split(line)
	if err != nil {
		t.Fatal(err)
	}
	cli := command(t, servers.Tool(t, "redis/bin/redis-cli"), append([]string{"-p", port, "--no-raw"}, args...)...)
	output, err := cli.CombinedOutput()
	if err != nil {
		t.Fatalf("> %s\n%s%v", line, output, err)
	}
	return string(output)
}
