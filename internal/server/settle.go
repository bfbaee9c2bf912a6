package server

// Settle runs change on the loop, between two readings of the clock. It returns
// once all work that is then due has been done, or the server has stopped.
func (s *Server) Settle(change func()) {
	l, settled := s.loop, make(chan struct{})
	var look func()
	look = func() {
		if l.engine.Tick(); l.stopping || l.engine.NextTimer() > 0 {
			close(settled)
		} else {
			l.post(look) // a turn does only a slice of what is due
		}
	}
	l.post(func() {
		change()
		look()
	})
	select {
	case <-settled:
	case <-s.stopped:
	}
}
