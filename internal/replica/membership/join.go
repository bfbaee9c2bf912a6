package membership

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/replica/consensus"
	"github.com/millrace/millrace/internal/replica/peer"
	"github.com/millrace/millrace/internal/state/codec"
	"github.com/millrace/millrace/internal/system/clock"
)

const (
	// searchInterval is the pause between an empty server's attempts to get in.
	searchInterval = 100 * time.Millisecond
	// probeTimeout keeps a silent peer from holding up the others' answers.
	probeTimeout = time.Second
)

var errNotListed = errors.New("none of the servers named belongs to a group, and only one that peers lists can form one")

// A search is a server's quest for its group.
type search struct {
	digest  string // of the server's data; empty if it has none
	seeds   []string
	replica bool
	nextAt  time.Duration
	ctx     context.Context // ends with the search
	cancel  context.CancelFunc
}

// The values of replica: what a server joins as.
const (
	asVoter   = false
	asReplica = true
)

// idBits is what JSON and Lua, too, can hold exactly.
const idBits = 53

func newID() uint64 {
	var random [8]byte
	_, _ = rand.Read(random[:]) // it never fails
	return binary.BigEndian.Uint64(random[:])>>(64-idBits) | 1<<(idBits-1)
}

// newClusterID returns 40 random hex digits, as a replication ID of Redis's has.
func newClusterID() string {
	var random [20]byte
	_, _ = rand.Read(random[:]) // it never fails
	return hex.EncodeToString(random[:])
}

// becomeCluster gives a lone server a group that others can join.
func (g *Manager) becomeCluster(id string) error {
	if g.links != nil {
		return nil
	}
	err := g.state.SetCluster(consensus.Membership{Cluster: id})
	g.enter()
	return err
}

// beginSearch empties the server, which then looks for its group among seeds.
func (g *Manager) beginSearch(seeds []string, replica bool) error {
	g.leave()
	if !g.state.Identity().Waiting() {
		if err := g.state.Vacate(newID()); err != nil {
			return err
		}
	}
	g.search = g.newSearch(seeds)
	g.search.replica = replica
	g.log.Info("this server is empty, and is looking for its group", "among", g.search.seeds)
	return nil
}

func (g *Manager) newSearch(seeds []string) *search {
	s := &search{seeds: slices.Sorted(slices.Values(seeds))}
	s.ctx, s.cancel = context.WithCancel(g.ctx)
	return s
}

// A finding is how one round of a search ends, if it ends well.
type finding struct {
	cluster consensus.Membership
	founder bool
}

func (g *Manager) continueSearch(now time.Duration) {
	s := g.search
	if now < s.nextAt {
		return
	}
	s.nextAt = clock.Never
	hello, dialer := g.hello(peer.ToProbe), g.loop.Dialer()
	hello.Replica = s.replica
	var found finding
	var decided verdict
	var err error
	g.spawn(func() {
		if s.digest == "" {
			found, err = s.round(dialer, hello)
		} else {
			decided, err = s.compareData(dialer, hello)
		}
	}, func() {
		s.nextAt = g.loop.Elapsed() + searchInterval
		switch {
		case g.search != s || g.midScript():
		case errors.Is(err, errConflict):
			g.warn("this server refuses to serve, because its data conflicts with a peer's", err)
		case err != nil:
			g.warn("this server is not in its group yet", err)
		case found.cluster.Cluster != "":
			g.settle(found)
		default:
			g.obey(s, decided)
		}
	})
}

func (g *Manager) settle(found finding) {
	g.leave()
	record, message := g.state.SetCluster, "joined a group"
	if found.founder {
		record, message = g.state.Found, "formed a group"
	}
	if !g.fail(record(found.cluster)) {
		g.log.Info(message, "group", found.cluster.Cluster, "id", g.state.Node().ID())
		g.enter()
	}
}

// round asks every seed who it is. It joins the group if there is one, and forms
// one only if all of them answer and none has any. It finds nothing, without an
// error, while others are at work on this server's behalf.
func (s *search) round(dialer peer.Dialer, hello peer.Hello) (finding, error) {
	answers, failures := s.probe(dialer, hello)
	var member *peer.Answer
	var contact string
	undecided := false // a seed has data, and will start the group or drop that
	for i, answer := range answers {
		switch {
		case answer.Digest != "":
			undecided = true
		case failures[i] != nil || answer.Waiting:
		case member != nil && (member.Cluster != answer.Cluster || answer.Cluster == ""):
			return finding{}, fmt.Errorf("%s and %s belong to different groups", contact, s.seeds[i])
		case member == nil || answer.Members != nil || member.Members == nil && answer.Leader != "":
			member, contact = &answers[i], s.seeds[i]
		}
	}
	if member == nil {
		if err := errors.Join(failures...); err != nil || undecided {
			return finding{}, err
		}
		return s.form(answers, hello)
	}
	return s.join(dialer, hello, contact, *member)
}

func (s *search) probe(dialer peer.Dialer, hello peer.Hello) ([]peer.Answer, []error) {
	ctx, cancel := context.WithTimeout(s.ctx, probeTimeout)
	defer cancel()
	answers, failures := make([]peer.Answer, len(s.seeds)), make([]error, len(s.seeds))
	var asking sync.WaitGroup
	for i, seed := range s.seeds {
		if seed == hello.Address {
			answers[i] = peer.Answer{ID: hello.ID, Waiting: true, Peers: s.seeds}
			continue
		}
		asking.Go(func() { answers[i], failures[i] = dialer.Ask(ctx, seed, hello) })
	}
	asking.Wait()
	return answers, failures
}

// form leaves it to the first of the seeds, so that there is only one founder.
func (s *search) form(answers []peer.Answer, hello peer.Hello) (finding, error) {
	if s.replica || !slices.Contains(s.seeds, hello.Address) {
		return finding{}, errNotListed
	}
	group := consensus.Membership{Cluster: newClusterID()}
	for i, answer := range answers {
		if !slices.Equal(answer.Peers, s.seeds) {
			return finding{}, fmt.Errorf("%s has other peers: %q", s.seeds[i], answer.Peers)
		}
		if twin, found := group.Find(answer.ID); found {
			return finding{}, fmt.Errorf("%s and %s are the same server", twin.Address, s.seeds[i])
		}
		group = group.With(consensus.Member{ID: answer.ID, Address: s.seeds[i]})
	}
	if s.seeds[0] != hello.Address {
		return finding{}, nil
	}
	return finding{group, true}, nil
}

// join asks the leader for a place, unless the contact knows of one already.
func (s *search) join(dialer peer.Dialer, hello peer.Hello, contact string, answer peer.Answer) (_ finding, err error) {
	hello.Purpose = peer.ToJoin
	if answer.Members == nil {
		answer, err = dialer.Ask(s.ctx, contact, hello)
	}
	if refused := err != nil && answer.Refusal != ""; refused && answer.Leader != "" && answer.Leader != contact {
		answer, err = dialer.Ask(s.ctx, answer.Leader, hello)
	}
	if err != nil || answer.Members == nil {
		return finding{}, err
	}
	r := codec.NewReader(answer.Members)
	group := consensus.ReadMembership(r)
	return finding{cluster: group}, r.End()
}
