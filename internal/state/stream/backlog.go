package stream

// Backlog returns how many entries the group has yet to read and, if there are
// any, the first one's ID. cursor must be open on the group's stream.
func (g *Group) Backlog(cursor *Cursor) (lag int, first ID) {
	if lag = g.Lag(); lag > 0 {
		first = cursor.IDAt(g.stream.Len() - lag)
	}
	return lag, first
}

// RoughBacklog is Backlog from the index alone. It takes the block that the
// group has reached as wholly unread, and gives that block's last ID.
func (g *Group) RoughBacklog() (lag int, first ID) {
	x := &g.stream.index
	next, ok := g.lastID.Next()
	p := x.findID(next)
	if !ok || !x.valid(p) {
		return 0, ID{}
	}
	from := x.at(p).start
	if g.knowsUnread {
		from = max(from, g.unreadFrom)
	}
	return x.length - x.rank(from), x.at(p).last
}
