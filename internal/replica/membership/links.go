package membership

import (
	"context"
	"net"
	"strconv"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/millrace/millrace/internal/replica/durable"
	"github.com/millrace/millrace/internal/replica/peer"
	"github.com/millrace/millrace/internal/system/clock"
)

// links is the state that lasts while the server is a member of one cluster.
type links struct {
	mesh     *peer.Mesh
	ctx      context.Context // ends with the membership
	cancel   context.CancelFunc
	messages []*raftpb.Message
	dialAt   map[uint64]time.Duration // when each peer may be dialed again

	committedAtTick uint64
	seekRoomAt      time.Duration
	snapshotsSent   int64
	securedChanges  int64          // to the catalog, as of the last secureCatalog
	sentinelPorts   map[uint64]int // of the peers that have been linked
	inquiries
	reach
	sleep
	snapshots
}

// enter starts work as a member.
func (m *Manager) enter() {
	node := m.state.Node()
	l := &links{dialAt: map[uint64]time.Duration{}, sentinelPorts: map[uint64]int{}}
	hear := func(note peer.Note) { m.loop.Post(func() { m.takeNote(l, note) }) }
	l.mesh = peer.NewMesh(node.ID(), m.loop.Wake, hear, node.Writing)
	l.ctx, l.cancel = context.WithCancel(m.ctx)
	l.pins, l.open = map[uint64]uint64{}, map[uint64]*inquiry{}
	node.Connect(func(messages []*raftpb.Message) {
		l.wake()
		m.encloseKey(messages)
		l.mesh.Send(messages)
	})
	m.links, m.tickAt = l, 0
}

// leave ends the search or the membership, as far as this process is concerned.
func (m *Manager) leave() {
	if m.search != nil {
		m.search.cancel()
	}
	if l := m.links; l != nil {
		l.cancel()
		l.mesh.Close()
	}
	m.search, m.links = nil, nil
}

func (m *Manager) receive(tick bool) {
	l, node := m.links, m.state.Node()
	var lost []uint64
	l.messages, lost = l.mesh.Take(l.messages)
	for _, message := range l.messages {
		l.wakeFor(message)
		if message.GetType() == raftpb.MsgTransferLeader {
			m.considerGivingWay(message)
			continue
		}
		answered := node.Answer(message, m.remark)
		if !answered && node.Step(message) {
			m.fetchSnapshot(message.GetFrom(), string(message.GetContext()))
		}
	}
	for _, id := range lost {
		l.wake()
		node.Suspect(id)
	}
	if tick {
		node.Tick()
	}
	m.offerSnapshot()
}

// hello introduces this server.
func (m *Manager) hello(purpose peer.Purpose) peer.Hello {
	address := m.address()
	if address == "" {
		address = net.JoinHostPort("", strconv.Itoa(m.config.PeerPort()))
	}
	return peer.Hello{
		Format: durable.FormatVersion, Purpose: purpose, Cluster: m.state.Identity().Cluster, ID: m.state.Node().ID(), Address: address,
		Shard: shardName(m.shard), SentinelPort: m.config.Replication.SentinelPort,
	}
}

// redialInterval is the pause between attempts to link to a peer.
const redialInterval = 200 * time.Millisecond

// dialPeers links to every voter, and the leader to everyone. A replica thus
// works even where its primary cannot reach it or sign in to it.
func (m *Manager) dialPeers(now time.Duration) {
	l, node := m.links, m.state.Node()
	for _, member := range m.members().Members {
		if member.ID == node.ID() || member.Learner && !node.Serving() || l.mesh.Linked(member.ID) || now < l.dialAt[member.ID] {
			continue
		}
		l.dialAt[member.ID] = clock.Never
		hello, dialer := m.hello(peer.ToLink), m.loop.Dialer()
		hello.To = member.ID
		var conn *peer.Conn
		var answer peer.Answer
		var err error
		m.spawn(func() { conn, answer, err = dialer.Open(l.ctx, member.Address, hello) }, func() {
			m.noteFormat(answer.ID, answer.Format)
			l.dialAt[member.ID] = m.loop.Elapsed() + redialInterval
			switch {
			case err != nil:
				m.warn("cannot reach the peer "+member.Address, err)
			case m.links != l:
				conn.Drop()
			default:
				l.sentinelPorts[member.ID] = answer.SentinelPort
				l.mesh.Add(conn, member.ID, member.Address, peer.Dialed)
				m.standIfFirstFounder()
			}
		})
	}
}
