package server

import "github.com/millrace/millrace/internal/command"

// standingChanged runs on the loop whenever the server's place in its group changes.
func (l *loop) standingChanged(next command.Standing) {
	previous := l.engine.Standing()
	l.engine.SetStanding(next)
	l.reconsiderRoutes(previous)
}
