package peer

import "encoding/json"

// A Note is a question or its answer, which a link carries beside Raft's messages.
// A member that knows only data format 1 drops the link over one.
type Note struct {
	From   uint64 `json:"-"` // the member at the other end of the link
	Serial uint64 // the asker's; an answer repeats it
	Topic  string // empty in an answer
	Body   json.RawMessage
}

// Tell sends a note, if its receiver is linked. Like a message, it may be lost.
func (m *Mesh) Tell(peer uint64, note Note) error {
	l := m.linkTo(peer)
	frame, err := noteFrame(note)
	if l != nil && err == nil {
		l.sendFrame(frame)
	}
	return err
}
