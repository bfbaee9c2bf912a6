package apps

import (
	"bufio"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/millrace/millrace/test/internal/servers"
)

func TestRedisCLI(t *testing.T) {
	_, port := start(t)
	cli := func(input string, args ...string) *exec.Cmd {
		cmd := command(t, servers.Tool(t, "redis/bin/redis-cli"), append([]string{"-p", port}, args...)...)
		cmd.Stdin = strings.NewReader(input)
		return cmd
	}
	var load strings.Builder
	for i := range 500 {
		fmt.Fprintf(&load, "SET key:%[1]d v\r\nXADD events * n %[1]d\r\nRPUSH todo %[1]d\r\nHSET user f%[1]d v\r\nSADD tags %[1]d\r\nZADD rank %[1]d m%[1]d\r\n", i)
	}
	expectOutput(t, cli(load.String(), "--pipe"), "errors: 0, replies: 3000")

	scanned := map[string]bool{}
	for key := range strings.FieldsSeq(expectOutput(t, cli("", "--scan", "--pattern", "key:*"), "key:499")) {
		scanned[key] = true
	}
	if len(scanned) != 500 {
		t.Errorf("--scan found %d of 500 keys", len(scanned))
	}
	expectOutput(t, cli("", "--bigkeys"), "Sampled 505 keys", `"events" has 500 entries`, `"todo" has 500 items`,
		`"user" has 500 fields`, `"tags" has 500 members`, `"rank" has 500 members`)
	expectOutput(t, cli("", "--memkeys"), "Sampled 505 keys")

	if row := firstStatistics(t, cli("", "--stat", "-i", "0.01")); !strings.HasPrefix(row, "505 ") {
		t.Errorf("--stat does not start with the number of keys: %q", row)
	}
}

// firstStatistics returns the row under the two headings of redis-cli --stat, which never ends by itself.
func firstStatistics(t *testing.T, cmd *exec.Cmd) string {
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewScanner(output)
	for range 3 {
		lines.Scan()
	}
	_, _ = cmd.Process.Kill(), cmd.Wait() // killed on purpose
	return lines.Text()
}

func TestRedisBenchmark(t *testing.T) {
	_, port := start(t)
	output := expectOutput(t, command(t, servers.Tool(t, "redis/bin/redis-benchmark"), "-p", port, "-n", "500", "--csv"),
		`"PING_INLINE"`, `"SPOP"`, `"ZPOPMIN"`, `"LRANGE_600`, `"MSET`, `"XADD"`)
	if lower := strings.ToLower(output); strings.Contains(lower, "error") || strings.Contains(lower, "warning") {
		t.Error(output)
	}
}
