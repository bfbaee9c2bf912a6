package engine

// A turn's effects are one log entry, and effects cannot be taken back. So a
// command whose effects can outgrow its arguments asks first whether they fit,
// and a turn that has logged much already runs no more writes.

const (
	// EffectOverhead is about what an effect takes beside the member or name that it holds.
	EffectOverhead = 16
	// maxGrowthBytes of new values make writers wait for a checkpoint, which has to hold them.
	maxGrowthBytes = 512 << 20
)

// turnIsFull leaves room in the log entry for one more write of the greatest size.
func (e *Engine) turnIsFull() bool { return e.keyspace.EffectBytes() > e.Config.MaxWriteSize/8 }

// RoomToWrite returns how many more bytes the command, transaction or script may log.
func (c *Call) RoomToWrite() int { return c.Config.MaxWriteSize - c.Engine.keyspace.HeldBytes() }

// CheckWriteSize fails unless there is room to log so many bytes.
func (c *Call) CheckWriteSize(bytes int) error {
	if bytes > c.RoomToWrite() {
		return ErrWriteTooBig
	}
	return nil
}

// CheckRoom fails if there is too little memory or disk to add data.
func (c *Call) CheckRoom() error { return c.Engine.checkRoom() }

func (e *Engine) checkRoom() error {
	switch limit := e.Config.DataLimit(); {
	case limit > 0 && e.keyspace.Memory() > limit:
		return errOOM
	case e.host.DiskLow():
		return errDiskLow
	}
	return nil
}
