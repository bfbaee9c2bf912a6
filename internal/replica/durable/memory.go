package durable

// UnflushedBytes returns how much has been logged since the last checkpoint that is on
// disk. The store's buffers hold those writes, or soon will.
func (s *State) UnflushedBytes() int64 { return s.node.Log().Written() - s.flushed.logBytes }
