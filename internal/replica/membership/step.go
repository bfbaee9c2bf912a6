package membership

import (
	"time"

	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/replica/consensus"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/system/clock"
)

// A Ready is what a Step has brought about. The shard must act on it before it runs another command.
type Ready struct {
	// Ticket is what the output so far must wait for. That may leave once Released has reached it,
	// or Confirmed if it shows only what had committed.
	Ticket, Released, Confirmed uint64
	Status                      replica.Status
	// InTouchUntil is the Elapsed up to which a member that does not lead may trust its copy of the users.
	InTouchUntil time.Duration
	// Keyspace is nil unless it replaces the one before.
	Keyspace *keyspace.Keyspace
}

// Step commits the effects so far, and attends to the peers, the timers and the
// operations. The status and the keyspace change at no other time.
func (m *Manager) Step() (Ready, error) {
	var err error
	if m.Idle() && m.spawned == 0 {
		err = m.state.Commit()
	} else {
		err = m.stepWithPeers()
	}
	node := m.state.Node()
	return Ready{
		Ticket: node.Ticket(), Released: node.Released(), Confirmed: node.Confirmed(),
		Status: m.status, InTouchUntil: m.touch.until(), Keyspace: m.state.TakeKeyspace(),
	}, err
}

func (m *Manager) stepWithPeers() error {
	now := m.loop.Elapsed()
	// After a stall the missed ticks are dropped: the peers were not to blame.
	ticked := now >= m.tickAt && !m.asleep()
	if ticked {
		m.tickAt = now + consensus.TickInterval
	}
	if m.links != nil {
		m.receive(ticked)
		m.tellUsedKeys()
		m.askIfDue(now, ticked)
	}
	if err := m.state.Commit(); err != nil {
		return err
	}
	m.takeResults()
	if m.links != nil {
		m.settleSnapshot()
		m.secureCatalog()
		m.obeySleepCall()
	}
	if ticked && m.links != nil {
		m.dialPeers(now)
		m.keepLog()
		m.updateMembers()
		m.seekRoom(now)
		m.knock(now)
		m.declineLeadership()
		m.doze()
	} else if ticked && m.search != nil {
		m.continueSearch(now)
	}
	m.advanceOperations(now)
	m.upgradeFormat()
	m.updateStatus()
	m.noteTouch(now)
	return m.failure
}

// NextTimer returns how long Step can be left uncalled.
func (m *Manager) NextTimer() time.Duration {
	if m.Idle() || m.asleep() {
		return clock.Never
	}
	return max(0, m.tickAt-m.loop.Elapsed())
}
