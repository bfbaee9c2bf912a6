package apps

import (
	"bufio"
	"testing"
)

func TestBullMQCompletesEveryConfirmedJobAcrossKills(t *testing.T) {
	server, port := start(t)
	cmd := program(t, "bullmq-kill.mjs", port)
	output, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	cmd.Stderr = t.Output()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	kills, last := 0, ""
	for lines := bufio.NewScanner(output); lines.Scan(); {
		last = lines.Text()
		if last == "kill" {
			kills++
			server.Kill()
			server.Start()
		}
	}
	if err := cmd.Wait(); err != nil || last != "ok bullmq-kill" || kills != 5 {
		t.Fatalf("after %d kills: %s (%v)", kills, last, err)
	}
}
