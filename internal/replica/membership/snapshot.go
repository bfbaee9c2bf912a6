package membership

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/millrace/millrace/internal/replica/consensus"
	"github.com/millrace/millrace/internal/replica/durable"
	"github.com/millrace/millrace/internal/replica/peer"
)

// After a failed fetch, a server waits this long: each costs the leader a checkpoint.
const refetchPause = time.Second

// snapshots is the part of a fellowship that sends and fetches them.
type snapshots struct {
	// pins holds, for each peer that was sent one, the index after which it needs the log.
	pins map[uint64]uint64

	fetching bool
	fetchAt  time.Duration
	arrival  *arrival
}

// An arrival is a verified snapshot that waits to be installed.
type arrival struct {
	name     string
	position consensus.Metadata
	offered  bool
}

func transitName() string { return strconv.FormatUint(newID(), 10) }

// keepLog holds on to what the peers that can be reached still need.
func (g *Manager) keepLog() {
	node, needed := g.state.Node(), uint64(math.MaxUint64)
	node.Matches(func(id, match uint64) {
		if after := max(match, g.links.pins[id]); after >= node.LogBase() && g.reachable(id) {
			needed = min(needed, after)
		}
	})
	g.state.KeepLog(needed)
}

// sendSnapshot takes a checkpoint, so that it knows of the newcomer, links its
// files aside, and sends those while the store moves on.
func (g *Manager) sendSnapshot(conn *peer.Conn, to uint64) {
	f := g.links
	release := conn.CloseWith(f.ctx)
	finish := func(err error) {
		release()
		conn.Drop()
		if err != nil {
			g.warn("cannot send a snapshot", err)
		}
	}
	g.state.Save(func(err error) {
		if err != nil || g.links != f {
			finish(err)
			return
		}
		f.pins[to] = g.state.Stats().CheckpointIndex
		g.keepLog()
		g.log.Info("sending a snapshot", "to", g.addressOf(to), "index", f.pins[to])
		transit, name := g.state.Transit(), transitName()
		g.loop.Background(func() { err = transit.Stage(name) }, func() {
			if g.links != f {
				finish(nil)
				return
			}
			g.sendStaged(conn, transit, name, err, finish)
		})
	})
}

func (g *Manager) sendStaged(conn *peer.Conn, transit durable.Transit, name string, err error, finish func(error)) {
	var verdict peer.Answer
	g.spawn(func() {
		if err == nil {
			err = conn.SendFolder(transit.FS, transit.Dir(name))
		}
		if err = errors.Join(err, transit.FS.RemoveAll(transit.Dir(name))); err == nil {
			verdict, err = conn.AwaitReply()
		}
	}, func() {
		finish(err)
		if verdict.Refusal == "" {
			return
		}
		// It arrived as it was sent, so the damage is most likely here.
		g.log.Error("a peer found this server's checkpoint damaged; run millrace check", "reason", verdict.Refusal)
		if g.CanHandOver() {
			g.handOverUnasked(g.successor())
		}
	})
}

// fetchSnapshot asks a peer for its checkpoint, unless one is on its way.
func (g *Manager) fetchSnapshot(from uint64) {
	f := g.links
	if f.fetching || g.loop.Elapsed() < f.fetchAt {
		return
	}
	f.fetching = true
	hello, dialer, address := g.hello(peer.ToFetch), g.loop.Dialer(), g.addressOf(from)
	hello.To = from
	transit, a := g.state.Transit(), &arrival{name: transitName()}
	g.log.Info("fetching a snapshot", "from", address)
	var err error
	g.spawn(func() {
		var conn *peer.Conn
		if conn, _, err = dialer.Open(f.ctx, address, hello); err == nil {
			defer conn.Drop()
			defer conn.CloseWith(f.ctx)()
			err = a.receive(conn, transit, hello.Cluster)
		}
	}, func() {
		if err == nil && g.links == f {
			f.arrival = a
			return
		}
		f.fetching, f.fetchAt = false, g.loop.Elapsed()+refetchPause
		if g.discard(a); err != nil {
			g.warn("cannot fetch a snapshot", err)
		}
	})
}

func (a *arrival) receive(conn *peer.Conn, transit durable.Transit, group string) (err error) {
	if err := conn.ReceiveFolder(transit.FS, transit.Dir(a.name)); err != nil {
		return err
	}
	var verdict peer.Answer
	if a.position, err = transit.Verify(a.name); err != nil {
		verdict.Refusal = err.Error()
	} else if a.position.Cluster != group {
		err = fmt.Errorf("the snapshot is of group %q", a.position.Cluster)
	}
	_ = conn.Reply(verdict) // a good snapshot is no worse for its sender's being gone
	return err
}

// offerSnapshot precedes a commit, and settleSnapshot follows it.
func (g *Manager) offerSnapshot() {
	if a := g.links.arrival; a != nil && !g.midScript() && g.state.Node().Leader() != 0 {
		a.offered = true
		g.state.Restore(a.name, a.position)
	}
}

func (g *Manager) settleSnapshot() {
	if f := g.links; f.arrival != nil && f.arrival.offered {
		g.discard(f.arrival)
		f.arrival, f.fetching = nil, false
	}
}

// discard removes whatever is left of an arrival.
func (g *Manager) discard(a *arrival) {
	if g.ctx.Err() != nil {
		return // the next start does
	}
	transit := g.state.Transit()
	g.running.Go(func() { _ = transit.FS.RemoveAll(transit.Dir(a.name)) })
}
