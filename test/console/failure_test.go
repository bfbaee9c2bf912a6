//go:build unix

package console

import (
	"regexp"
	"syscall"
	"testing"

	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

// consoleOf reads the URL of a process's console from its log.
func consoleOf(t *testing.T, p *servers.Process) (url string) {
	t.Helper()
	must.Succeed(t, wire.Poll(func() (bool, error) {
		url = regexp.MustCompile(`http://[\d.:]+`).FindString(p.Log())
		return url != "", nil
	}))
	return url
}

func TestAFrozenServerIsNotLive(t *testing.T) {
	inBrowser(t)
	p := servers.Millrace(t, "--http-addr", "127.0.0.1:0")
	wire.Connect(t, p.Addr()).Must(t, "EVAL", "for i = 1, 50 do redis.call('XADD', 'jobs', i, 'n', i) end", "0")
	b := browse(t, consoleOf(t, p)+"/#/stream?key=jobs")
	b.seeUpdating()
	b.until(`(scrollTo(0, 1e6), scrollY > 500)`)
	p.Signal(syscall.SIGSTOP)
	b.seeInView("#status", "Not updating")
	b.seeInView("#problem", "This page is as it was at")
	b.photograph("not-updating")
	p.Signal(syscall.SIGCONT)
	b.seeUpdating()
	b.until(`scrollY > 500 && document.querySelector("#problem").hidden`)
}

func TestTheConsoleRidesOutAFailover(t *testing.T) {
	inBrowser(t)
	cluster := servers.StartCluster(t, "", "--http-addr", "127.0.0.1:0")
	lost, survivors := cluster.Leader(), cluster.Followers()
	cluster.Connect(lost).Must(t, "XADD", "jobs", "1", "added", "before")
	b := browse(t, consoleOf(t, survivors[0])+"/#/stream?key=jobs")
	b.see("pre", "before")
	lost.Kill()
	must.Succeed(t, wire.Poll(func() (bool, error) {
		conn := cluster.Connect(cluster.Leader())
		defer conn.Close()
		reply, err := conn.Do("XADD", "jobs", "*", "added", "after")
		return err == nil && reply.Err() == nil, nil
	}))
	b.see("pre", "after")
	b.seeUpdating()

	// One of these is the new leader, which has never heard how far the lost member had come.
	for _, p := range survivors {
		b.open(consoleOf(t, p) + "/#/servers")
		b.see(".notice", "This server does not hear from "+lost.Addr())
		b.see(rowOf(lost.Addr()), "FollowerUnreachableUnknown")
	}
	b.photograph("servers-member-lost")
}
