package command

import (
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/replica"
)

// A turn's effects are one log entry, and effects cannot be taken back. So a
// command whose effects can outgrow its arguments asks first whether they fit,
// and a turn that has logged much already runs no more writes.

const errWriteTooBig = resp.Error("ERR one command, transaction or script cannot write more than 'max-write-size'")

const (
	// effectOverhead is about what an effect takes beside the member or name that it holds.
	effectOverhead = 16
	// maxGrowthBytes of new values make writers wait for a checkpoint, which has to hold them.
	maxGrowthBytes = 512 << 20
)

// turnIsFull leaves room in the log entry for one more write of the greatest size.
func (e *Engine) turnIsFull() bool { return e.keyspace.EffectBytes() > e.config.MaxWriteSize/8 }

// roomToWrite returns how many more bytes the command, transaction or script may log.
func (e *Engine) roomToWrite() int { return e.config.MaxWriteSize - e.keyspace.HeldBytes() }

func (e *Engine) checkWriteSize(bytes int) error {
	if bytes > e.roomToWrite() {
		return errWriteTooBig
	}
	return nil
}

// checkNestedWrite admits a write of a transaction or script.
func (e *Engine) checkNestedWrite(args [][]byte) error {
	switch {
	case e.standing.Role != replica.Leader: // since a slow script let it hear of that; READONLY clients would see the write
		return errNoLeader
	case e.keyspace.Growth() > 2*maxGrowthBytes: // by copies, whose effects are short
		return errWriteTooBig
	}
	return e.checkWriteSize(argsSize(args))
}

func (e *Engine) checkMembersFit(members []scoredMember) error {
	bytes := 0
	for _, m := range members {
		bytes += len(m.member) + effectOverhead
	}
	return e.checkWriteSize(bytes)
}

// maxMoveBytes is where moving dead letters stops. The last one may pass it.
func (e *Engine) maxMoveBytes() int { return min(e.config.MaxDeliverySize, e.roomToWrite()/2) }
