package membership

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/replica"
	"github.com/millrace/millrace/internal/replica/consensus"
	"github.com/millrace/millrace/internal/replica/peer"
	"github.com/millrace/millrace/internal/system/clock"
)

const (
	operationTimeout = 10 * time.Second
	// A handover that works takes milliseconds, and a stopping server waits for it.
	handoverTimeout = 2 * time.Second
)

var (
	errStopping = errors.New("the server is stopping")
	errTimedOut = errors.New("it did not finish in time, and may yet take effect")
	errDeposed  = errors.New("this server lost the leadership meanwhile, so it may or may not take effect")
)

// An operation is something that an operator asked for. Its step is called after
// each commit outside a script, until it finishes or fails.
type operation struct {
	step     func() (finished bool, err error)
	done     func(error)
	deadline time.Duration
}

func (g *Manager) begin(done func(error), step func() (finished bool, err error)) {
	g.operations = append(g.operations, &operation{step, done, g.loop.Elapsed() + operationTimeout})
	g.loop.Wake()
}

// beginAsLeader runs plan at once. It returns the step, for as long as this server leads.
func (g *Manager) beginAsLeader(done func(error), plan func() (step func() (bool, error), err error)) {
	node := g.state.Node()
	var step func() (bool, error)
	err := errNotLeader
	if node.Serving() {
		step, err = plan()
	}
	if err != nil {
		g.loop.Post(func() { done(err) })
		return
	}
	g.begin(done, step)
}

func (g *Manager) advanceOperations(now time.Duration) {
	if g.midScript() {
		return
	}
	g.operations = slices.DeleteFunc(g.operations, func(op *operation) bool {
		finished, err := op.step()
		if !finished && err == nil && now >= op.deadline {
			err = errTimedOut
		}
		if finished || err != nil {
			g.loop.Post(func() { op.done(err) })
		}
		return finished || err != nil
	})
}

// pursue returns the step that brings a member to a state, or with nil removes it.
func (g *Manager) pursue(id uint64, goal *consensus.Member) func() (bool, error) {
	return func() (bool, error) {
		node := g.state.Node()
		member, found := node.Members().Find(id)
		next := node.Members().Without(id)
		switch {
		case goal == nil && !found, goal != nil && member.Learner == goal.Learner && found:
			return true, nil
		case !node.Serving():
			return false, errDeposed
		case !node.CanChange():
			return false, nil
		case goal != nil && !found:
			return false, errors.New("it was removed meanwhile")
		case goal != nil:
			next = node.Members().With(*goal)
		}
		err := g.checkMajority(next)
		if err == nil {
			g.change(next, id)
		}
		return false, err
	}
}

// RemoveMember implements command.Replicator.
func (g *Manager) RemoveMember(name string, done func(error)) {
	g.beginAsLeader(done, func() (func() (bool, error), error) {
		member, err := g.lookUp(name)
		return g.pursue(member.ID, nil), err
	})
}

// PromoteMember implements command.Replicator.
func (g *Manager) PromoteMember(name string, done func(error)) {
	g.beginAsLeader(done, func() (func() (bool, error), error) {
		member, err := g.lookUp(name)
		if err == nil && member.Learner && !g.hasCaughtUp(member.ID) {
			err = fmt.Errorf("%s has not caught up", name)
		}
		member.Learner, member.Replica = false, false
		return g.pursue(member.ID, &member), err
	})
}

// AddMember implements command.Replicator. It only invites: the newcomer then
// joins as any empty server does.
func (g *Manager) AddMember(name string, replica bool, done func(error)) {
	g.beginAsLeader(done, func() (func() (bool, error), error) {
		address, err := config.ParseAddress(name)
		if err == nil {
			err = g.config.CheckPeer(address)
		}
		if member, lookUpErr := g.lookUp(name); err == nil && (address == g.address() || lookUpErr == nil && g.reachable(member.ID)) {
			err = fmt.Errorf("%s is a member already", address)
		}
		if err != nil {
			return nil, err
		}
		return g.invite(address, replica), nil
	})
}

func (g *Manager) invite(address string, replica bool) (step func() (bool, error)) {
	hello, dialer := g.hello(peer.ToInvite), g.loop.Dialer()
	hello.Replica = replica
	var answer peer.Answer
	var err error
	answered := false
	g.spawn(func() { answer, err = dialer.Ask(g.ctx, address, hello) }, func() { answered = true })
	return func() (bool, error) {
		if !answered {
			return false, nil
		}
		_, found := g.state.Node().Members().Find(answer.ID)
		return found, err
	}
}

// CanHandOver reports whether this server leads, and another could.
func (g *Manager) CanHandOver() bool { return g.state.Node().Serving() && g.successor() != 0 }

// Transfer implements command.Replicator. It is done when the successor is known to lead.
func (g *Manager) Transfer(name string, done func(error)) {
	g.beginAsLeader(done, func() (func() (bool, error), error) {
		to, err := g.chooseSuccessor(name)
		if err != nil {
			return nil, err
		}
		return g.handOver(to), nil
	})
}

// handOverUnasked is Transfer for the server's own reasons.
func (g *Manager) handOverUnasked(to uint64) {
	g.begin(func(err error) {
		if err != nil {
			g.warn("cannot hand over", err)
		}
	}, g.handOver(to))
}

// handOver is the one way to begin a handover, and returns the operation's step. It
// lets a running script finish first: a leader that is handing over expires no keys,
// so the script's writes might not replay.
func (g *Manager) handOver(to uint64) (step func() (bool, error)) {
	node, deadline := g.state.Node(), clock.Never
	return func() (bool, error) {
		if deadline == clock.Never {
			node.HandOver(to)
			deadline = g.loop.Elapsed() + handoverTimeout
			g.loop.Wake()
		}
		if node.Serving() && !node.HandingOver() || g.loop.Elapsed() > deadline {
			return false, errors.New("the other server did not take over in time")
		}
		return !node.Serving() && node.Leader() != 0, nil
	}
}

func (g *Manager) chooseSuccessor(name string) (uint64, error) {
	if name == "" {
		if id := g.successor(); id != 0 {
			return id, nil
		}
		return 0, errors.New("no other voter can be reached")
	}
	member, err := g.lookUp(name)
	switch {
	case err != nil:
	case member.ID == g.state.Node().ID():
		err = fmt.Errorf("%s is the leader already", name)
	case member.Learner:
		err = fmt.Errorf("%s has no vote", name)
	case !g.reachable(member.ID):
		err = fmt.Errorf("%s cannot be reached", name)
	}
	return member.ID, err
}

// JoinAsReplica implements command.Replicator.
func (g *Manager) JoinAsReplica(name string, done func(error)) {
	g.begin(done, func() (bool, error) {
		address, err := config.ParseAddress(name)
		if err == nil {
			err = g.joinVia(address, asReplica)
		}
		return true, err
	})
}

// Detach implements command.Replicator.
func (g *Manager) Detach(done func(error)) {
	g.begin(done, func() (bool, error) {
		if g.state.Node().Alone() {
			if g.search != nil {
				g.leave()
			}
			return true, nil
		}
		g.leave()
		err := g.state.Detach()
		if !g.fail(err) {
			g.log.Warn("this server has left its group, and now runs alone with the data that it had")
		}
		return true, err
	})
}

var _ replica.Replicator = (*Manager)(nil)
