package membership

import (
	"errors"
	"fmt"
	"net"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/replica/durable"
	"github.com/millrace/millrace/internal/replica/peer"
	"github.com/millrace/millrace/internal/state/codec"
)

// Accept takes over a connection whose client, an admin, has sent peer.Command.
// detach is called on another goroutine, and returns the socket.
func (g *Manager) Accept(detach func() (net.Conn, error)) {
	var conn *peer.Conn
	var hello peer.Hello
	var err error
	g.spawn(func() {
		var socket net.Conn
		if socket, err = detach(); err == nil {
			conn, hello, err = peer.Accept(g.ctx, socket)
		}
	}, func() {
		switch {
		case err != nil:
			g.warn("cannot accept a peer's connection", err)
		case g.ctx.Err() != nil:
			conn.Drop()
		default:
			g.answer(conn, hello)
		}
	})
}

func (g *Manager) answer(conn *peer.Conn, hello peer.Hello) {
	err := g.grant(hello)
	answer, f := g.introduce(hello.ID), g.links
	if err != nil {
		answer.Refusal = err.Error()
	}
	g.spawn(func() {
		defer conn.CloseWith(g.ctx)()
		err = errors.Join(err, conn.Reply(answer))
	}, func() {
		switch open := err == nil && f == g.links; {
		case open && hello.Purpose == peer.ToLink:
			f.mesh.Add(conn, hello.ID, hello.Address, peer.Accepted)
		case open && hello.Purpose == peer.ToFetch:
			g.sendSnapshot(conn, hello.ID)
		default:
			conn.Drop()
		}
	})
}

// introduce tells the server with this ID who has answered it.
func (g *Manager) introduce(to uint64) peer.Answer {
	answer := peer.Answer{Cluster: g.state.Identity().Cluster, ID: g.state.Node().ID(), Leader: g.status.Leader, HasRoom: !g.state.DiskLow()}
	answer.Format = durable.FormatVersion
	if s := g.search; s != nil {
		answer.Waiting, answer.Digest = s.digest == "", s.digest
		if !s.replica {
			answer.Peers = s.seeds
		}
	}
	if _, isMember := g.members().Find(to); isMember && g.links != nil {
		var w codec.Writer
		g.members().Write(&w)
		answer.Members = w.Buf
	}
	return answer
}

// grant does what hello asks, or says why not.
func (g *Manager) grant(hello peer.Hello) error {
	_, addressErr := config.ParseAddress(hello.Address)
	_, dialedErr := config.ParseAddress(hello.Dialed)
	if err := errors.Join(addressErr, dialedErr); err != nil {
		return err
	}
	if hello.ID == 0 || hello.ID >= 1<<idBits { // raft reserves such IDs, and panics over a member with one
		return fmt.Errorf("%d is no server's ID", hello.ID)
	}
	g.noteFormat(hello.ID, hello.Format)
	if err := g.checkFormat(hello.Format); err != nil && hello.Purpose != peer.ToInvite {
		return err
	}
	switch hello.Purpose {
	case peer.ToProbe:
		return nil
	case peer.ToJoin:
		return g.admit(hello)
	case peer.ToInvite:
		return g.acceptInvitation(hello)
	case peer.ToLink, peer.ToFetch:
		return g.checkMember(hello)
	}
	return fmt.Errorf("unknown purpose %q", hello.Purpose)
}

// checkMember does not ask for a known member: this server may be the one behind.
func (g *Manager) checkMember(hello peer.Hello) error {
	switch id := g.state.Node().ID(); {
	case g.links == nil:
		return errors.New("it belongs to no group")
	case hello.Cluster != g.state.Identity().Cluster:
		err := errors.New("it belongs to another group")
		g.warn("refusing the server at "+hello.Address, err)
		return err
	case hello.To != id || hello.ID == id:
		return errors.New("it is not the member that was expected at this address")
	}
	return nil
}

func (g *Manager) acceptInvitation(hello peer.Hello) error {
	if g.links != nil && hello.Cluster == g.state.Identity().Cluster {
		return errors.New("it is or was a member of this group: to add it again, empty its data folder")
	}
	return g.joinVia(hello.Address, hello.Replica)
}

// joinVia makes an empty server look for its group at address.
func (g *Manager) joinVia(address string, replica bool) error {
	switch err := g.config.CheckPeer(address); {
	case err != nil:
		return err
	case g.midScript():
		return errors.New("it is busy running a script")
	case !g.isEmpty():
		return errNotEmpty
	}
	err := g.beginSearch([]string{address}, replica)
	g.fail(err)
	return err
}
