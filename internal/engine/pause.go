package engine

import "time"

// A PauseMode says which commands CLIENT PAUSE holds back.
type PauseMode uint8

// The modes, from the least strict to the most.
const (
	notPaused PauseMode = iota
	WritesPaused
	AllPaused
)

// A pause is the state of CLIENT PAUSE. While it lasts, no key is expired either.
type pause struct {
	mode  PauseMode
	until time.Duration
	timer timer
}

// Pause never shortens or weakens a pause that is under way.
func (e *Engine) Pause(mode PauseMode, length time.Duration) {
	p := &e.waits.pause
	p.mode, p.until, p.timer.fire = max(p.mode, mode), max(p.until, e.time.elapsed+length), e.Unpause
	e.time.start(&p.timer, p.until)
	e.updateWritable()
}

// Unpause leaves it to RunTimers to start the commands that were held.
func (e *Engine) Unpause() {
	p := &e.waits.pause
	e.time.stop(&p.timer)
	p.mode, p.until = notPaused, 0
	e.updateWritable()
	e.waits.queues.releaseHeld()
}

// isHeld reports whether a pause or a handover keeps the command from running, for
// the first time or again.
func (s *Session) isHeld(command *Command) bool {
	e := s.engine
	if e.role.writable {
		return false
	}
	mode := e.waits.pause.mode
	return mode == AllPaused || mode == WritesPaused && s.effectiveFlags(command)&(Write|MayWrite) != 0 ||
		e.role.HandingOver && s.usesData(command)
}
