package command

var peerCommands = []Command{
	{
		Name: "millrace.peer", Arity: 1, Flags: Admin | NoScript | NoMulti | AllowBusy | Loading | Stale | SkipSlowlog, run: acceptPeer,
		Summary: "Turns the connection into one between the servers of a group.",
	},
}

// acceptPeer leaves the reply to whoever takes the connection over.
func acceptPeer(c *Call) error {
	if c.engine.upstream != nil {
		return errorf("%v", ErrFollowsRedis)
	}
	c.session.quitting = true
	c.engine.host.AcceptPeer(c.session.conn)
	return nil
}
