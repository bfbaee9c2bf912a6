package server

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

// A commandLine is the arguments before and after the flags that choose the address.
type commandLine struct {
	first, last []string
}

const refused = "refused"

// outcome starts a server, and returns its settings and users, or else refused and its output.
func (c commandLine) outcome(t *testing.T, program string) (outcome, output string) {
	t.Helper()
	ctx, stop := context.WithTimeout(t.Context(), wire.Patience)
	defer stop()
	port := strconv.Itoa(servers.ReservePorts(t, 1)[0])
	cmd := exec.CommandContext(ctx, program, slices.Concat(c.first, []string{"--bind", "127.0.0.1", "--port", port}, c.last)...)
	cmd.Dir, cmd.Stdin = t.TempDir(), strings.NewReader("timeout 9\nmaxclients 50\n")
	same(t, os.WriteFile(filepath.Join(cmd.Dir, "main.conf"), []byte("timeout 7\nhz 20\nsave\n"), 0o600), nil)
	log, err := cmd.StdoutPipe()
	same(t, err, nil)
	cmd.Stderr = cmd.Stdout
	same(t, cmd.Start(), nil)
	defer func() {
		stop()
		_ = cmd.Wait() // it was killed, or has refused
	}()
	output, ready := servers.AwaitReady(log)
	if !ready {
		return refused, output
	}
	conn := wire.Connect(t, "127.0.0.1:"+port)
	for _, line := range []string{
		"PING", "AUTH s3cret", "ACL USERS", "CONFIG GET masterauth", "CONFIG GET timeout", "CONFIG GET hz", "CONFIG GET maxclients",
		"CONFIG GET appendonly", "CONFIG GET save", "CONFIG GET notify-keyspace-events", "CONFIG GET client-output-buffer-limit",
		"CONFIG GET latency-tracking-info-percentiles", "CONFIG GET watchdog-period", "CONFIG GET watchdog-p*",
	} {
		reply, err := conn.Do(strings.Fields(line)...)
		same(t, err, nil)
		outcome += wire.Format(reply) + "\n"
	}
	return outcome, output
}

func commandLines() []commandLine {
	lines := []commandLine{
		{first: []string{"-"}, last: []string{"--timeout", "3"}},
		{first: []string{"-"}, last: []string{"-"}},
		{first: []string{"main.conf"}, last: []string{"-"}},
		{first: []string{"main.conf"}, last: []string{"--hz 5"}},
		{first: []string{"main.conf", "-"}},
		{first: []string{"-", "main.conf"}},
		{first: []string{"missing.conf"}},
	}
	// A bar separates the arguments.
	for _, args := range []string{
		"--requirepass ", "--requirepass", "--requirepass |--appendonly|yes", "--requirepass|--appendonly|yes", "--requirepass|",
		`--requirepass "s3cret"`, `--requirepass 's3cret'`, "--requirepass s3cret\n", "--requirepass |s3cret", `--requirepass ""`,
		`--masterauth "a b\x41"`, "--masterauth a b", "--masterauth a|b", `--masterauth "a`, `--masterauth|"a"`, "--masterauth|a b",
		"--masterauth\ta", "--masterauth  a=b  ", "--masterauth #a", "--masterauth a #b", "--masterauth|a\nb", "--masterauth| ",
		"--masterauth|--a", "--masterauth --a", "--masterauth|--hz 5", "--masterauth|--help", "--masterauth|--", "--masterauth|-a",
		"--masterauth|-", "--masterauth|-|--hz|5", "--masterauth a|--hz|5", "--masterauth a\nhz|5",
		"--save", "--save|", `--save ""`, "--save ''", `--save|""`, "--save ", "--SAVE|--hz|5", "--save|-",
		"--save|1 2", "--save|1|2", "--save 1 2", "--save 1|2", `--save "1 2"`, "--save|1 2|3 4", "--save|1|2|--save", "--save|0 0",
		"--", "--|hz|5", "--# note|--hz|5", "--hz 5|", "--hz| 5", "--hz 5 --timeout 5", " --hz 5", "--timeout|3|-", "main.conf",
		"--appendonly", "--appendonly yes", "--include main.conf|--hz|5", "--dir|", "--dir ", "--maxmemory ", "--logfile \"\"",
		"--notify-keyspace-events", `--notify-keyspace-events ""`, `--notify-keyspace-events "Ex"`,
		"--replicaof|", "--replicaof ", "--replicaof no one", "--replicaof|no one", `--user ann on ">a b"`, "--user ann|on",
		"--client-output-buffer-limit|'pubsub' 1 2 3", "--client-output-buffer-limit", "--latency-tracking-info-percentiles",
		"--watchdog-period 0", "--lua-enable-deprecated-api no", "--unixsocketperm|",
	} {
		lines = append(lines, commandLine{last: strings.Split(args, "|")})
	}
	return lines
}

func TestCommandLinesMeanWhatTheyDoToRedis(t *testing.T) {
	if testing.Short() {
		t.Skip("builds the program")
	}
	t.Parallel()
	redis, millrace := servers.Tool(t, "redis/bin/redis-server"), servers.Build(t)
	for _, line := range commandLines() {
		// The defaults of these differ, or depend on the machine.
		line.first = slices.Concat(line.first, []string{"--save", "", "--appendonly", "no", "--maxclients", "60"})
		want, _ := line.outcome(t, redis)
		got, output := line.outcome(t, millrace)
		if got != want || got == refused && (!strings.HasPrefix(output, "millrace: ") || strings.Contains(output, "s3cret")) {
			t.Errorf("%q: got\n%s\nwant\n%s\nand the output is\n%s", line, got, want, output)
		}
	}
}

// redisDirectives returns every directive that CONFIG GET knows, with its default value.
func redisDirectives(t *testing.T) map[string]string {
	file, port := filepath.Join(t.TempDir(), "redis.conf"), strconv.Itoa(servers.ReservePorts(t, 1)[0])
	same(t, os.WriteFile(file, []byte("enable-debug-command local\n"), 0o600), nil)
	cmd := exec.CommandContext(t.Context(), servers.Tool(t, "redis/bin/redis-server"), file, "--bind", "127.0.0.1", "--port", port)
	log, err := cmd.StdoutPipe()
	same(t, err, nil)
	cmd.Dir = t.TempDir()
	same(t, cmd.Start(), nil)
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test kills it
	_, ready := servers.AwaitReady(log)
	same(t, ready, true)

	// No pattern matches some directives, but this writes them all.
	conn := wire.Connect(t, "127.0.0.1:"+port)
	conn.Must(t, "DEBUG", "CONFIG-REWRITE-FORCE-ALL")
	written, err := os.ReadFile(file)
	same(t, err, nil)
	request := []string{"CONFIG", "GET", "*"}
	for line := range strings.Lines(string(written)) {
		name, _, _ := strings.Cut(line, " ")
		request = append(request, name)
	}
	directives := map[string]string{}
	for pair := range slices.Chunk(conn.Must(t, request...).Elements, 2) {
		directives[pair[0].Text] = pair[1].Text
	}
	return directives
}

func TestEveryDirectiveOfRedisTakesItsDefault(t *testing.T) {
	t.Parallel()
	directives := redisDirectives(t)
	same(t, directives["watchdog-period"], "0")
	// Redis too refuses these without a value.
	reasons := map[string]string{"replicaof": "takes a host and a port", "slaveof": "takes a host and a port"}
	for name, value := range directives {
		for _, args := range [][]string{{"--" + name, value}, {"--" + name + " " + strconv.Quote(value)}} {
			settings := config.Default()
			err := settings.ApplyFlags(args)
			if reason := reasons[name]; (err == nil) != (reason == "") || err != nil && !strings.Contains(err.Error(), reason) {
				t.Errorf("%q: got the error %v, want %q", args, err, reason)
			}
			if len(settings.Get(name)) != 1 {
				t.Errorf("CONFIG GET does not know %s", name)
			}
		}
	}
}
