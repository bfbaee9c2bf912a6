package engine

// clientIDBits is the part of a client's ID that counts connections. The bits above come
// from the member's random ID, so that members hand out different IDs without agreeing
// on them. Both kinds of ID fit the 53 bits that JavaScript and Lua hold exactly.
const clientIDBits = 33

type clientIDs struct {
	base, count int64
}

// NumberClientsFor makes later clients' IDs those of a member. A lone server's begin at 1.
func (e *Engine) NumberClientsFor(member uint64) {
	e.ids.base = int64(member) >> clientIDBits << clientIDBits
}

func (e *Engine) newClientID() int64 {
	for {
		e.ids.count++
		if id := e.ids.base + e.ids.count; e.sessions[id] == nil {
			return id
		}
	}
}

// TakeID gives the session the ID that its client has at a follower, unless that is in use here.
func (s *Session) TakeID(id int64) {
	if e := s.engine; id > 0 && e.sessions[id] == nil {
		delete(e.sessions, s.ID)
		s.ID, s.Tracking.ID, e.sessions[id] = id, id, s
	}
}
