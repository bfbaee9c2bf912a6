package command

import (
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
)

type pauseMode uint8

// The modes, from the least strict to the most.
const (
	notPaused pauseMode = iota
	writesPaused
	allPaused
)

// A pause is the state of CLIENT PAUSE. While it lasts, no key is expired either.
type pause struct {
	mode  pauseMode
	until time.Duration
	timer timer
}

// holds reports whether a command with these flags must wait for the pause to end.
func (p *pause) holds(flags Flags) bool {
	return p.mode == allPaused || p.mode == writesPaused && flags&(Write|MayWrite) != 0
}

// clientPause never shortens or weakens a pause that is under way.
func clientPause(c *Call) error {
	mode := allPaused
	switch {
	case len(c.Args) > 4:
		return errSubcommandSyntax(c)
	case len(c.Args) == 3 || is(c.Args[3], "all"):
	case is(c.Args[3], "write"):
		mode = writesPaused
	default:
		return resp.Error("ERR CLIENT PAUSE mode must be WRITE or ALL")
	}
	length, err := c.parseTimeoutMs(c.Args[2])
	if err != nil {
		return err
	}
	e, p := c.engine, &c.engine.pause
	p.mode, p.until, p.timer.fire = max(p.mode, mode), max(p.until, e.elapsed+length), e.endPause
	e.startTimer(&p.timer, p.until)
	c.Out.OK()
	return nil
}

func clientUnpause(c *Call) error {
	c.engine.endPause()
	c.Out.OK()
	return nil
}

// endPause leaves it to RunTimers to start the commands that were held.
func (e *Engine) endPause() {
	e.stopTimer(&e.pause.timer)
	e.pause.mode, e.pause.until = notPaused, 0
	e.releaseHeldWaiters()
}
