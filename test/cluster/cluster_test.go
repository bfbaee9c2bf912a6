package cluster

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/replica/durable"
	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

func TestClusterCommandsGrowALoneServer(t *testing.T) {
	t.Parallel()
	program := servers.Build(t)
	first, second, third := servers.Millrace(t), servers.Millrace(t), servers.Millrace(t)
	cluster := func(via *servers.Process, want string, args ...string) {
		t.Helper()
		var output []byte
		err := wire.Poll(func() (bool, error) {
			output, _ = exec.Command(program, append([]string{"cluster", "--port", strconv.Itoa(via.Port)}, args...)...).CombinedOutput()
			return regexp.MustCompile(want).Match(output), nil
		})
		if err != nil {
			t.Fatalf("millrace cluster %v printed no %q:\n%s", args, want, output)
		}
	}
	client := dial(t, first.Addr()).say("INCR n", "1")
	cluster(first, "runs alone", "status")
	cluster(first, "done", "add", second.Addr())
	if status := servers.Run(t, 0, "cluster", "status", "--port", strconv.Itoa(first.Port)); strings.Contains(status, "joining") {
		t.Errorf("adding was done before the new member had a vote:\n%s", status)
	}
	cluster(second, second.Addr()+` +follower +\d+ +yes`, "status")
	cluster(second, "done", "add", "--replica", third.Addr())
	cluster(first, third.Addr()+" +replica", "status")
	client.say("INCR n", "2")
	dial(t, third.Addr()).await("GET n", `"2"`)

	cluster(second, "done", "promote", third.Addr())
	dial(t, third.Addr()).await("INCR n", "3")
	cluster(third, "is not a member", "remove", "127.0.0.1:1")
	cluster(third, "done", "remove", second.Addr())
	cluster(third, `ID\n.*\n.*\n$`, "status")
	client.say("INCR n", "4")
}

func TestClusterAddIsNotDoneWithoutTheData(t *testing.T) {
	t.Parallel()
	leader, newcomer := servers.Millrace(t), servers.Millrace(t)
	// The leader cannot write the snapshot's folder, so the newcomer is admitted but never gets the data.
	dial(t, leader.Addr()).say("SET k v", "+OK")
	must.Succeed(t, os.WriteFile(filepath.Join(leader.Dir, durable.FolderName, "transit"), nil, 0o600))
	output := servers.Run(t, 1, "cluster", "add", "--port", strconv.Itoa(leader.Port), "--wait", "300ms", newcomer.Addr())
	if !strings.Contains(output, "has not caught up") || strings.Contains(output, "done") {
		t.Errorf("millrace cluster add printed:\n%s", output)
	}
}
