package membership

import (
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/replica/peer"
)

// A server that has data and peers, but no group, serves nobody until it has heard
// from them all, since they may have data too. If they all are empty or have the
// same data, the first that has it starts the group. The others then drop their
// copies and join as empty servers do. The group's ID begins with the digest of that
// data, so any member can tell a latecomer that dropping its copy loses nothing.

// digestBytes is how much of the data's digest is compared. It is half of a group's ID.
const digestBytes = 10

// A verdict is what a server with data is to do.
type verdict uint8

const (
	keepWaiting verdict = iota
	startGroup
	dropData
)

// errConflict is in the error for data that only an operator can choose between.
var errConflict = errors.New("empty the data folder of whichever is to join the other")

func errOtherGroup(address string) error {
	return fmt.Errorf("this server has data of its own, and its peer %s belongs to another group: %w", address, errConflict)
}

// startWithData begins the search of a lone server that has data.
func (g *Manager) startWithData(peers []string) error {
	digest, err := g.state.Keyspace().Digest()
	if err != nil {
		return fmt.Errorf("read the data, to compare it with the peers': %w", err)
	}
	s := g.newSearch(peers)
	s.digest = hex.EncodeToString(digest[:digestBytes])
	g.search = s
	g.log.Info("this server has data, and serves once all of its peers have answered and none has other data", "peers", s.seeds)
	return g.checkPeersGroups(s.digest)
}

// checkPeersGroups stops the start if a peer has a group whose ID does not begin with
// prefix. Serving beside that group would split the clients in two.
func (g *Manager) checkPeersGroups(prefix string) error {
	s := &search{seeds: g.config.Replication.Peers, ctx: g.ctx}
	answers, _ := s.probe(g.loop.Dialer(), g.hello(peer.ToProbe)) // Those that are down cannot object.
	for i, answer := range answers {
		if answer.Cluster != "" && !strings.HasPrefix(answer.Cluster, prefix) {
			return errOtherGroup(s.seeds[i])
		}
	}
	return nil
}

// compareData is one round of the search of a server that has data.
func (s *search) compareData(dialer peer.Dialer, hello peer.Hello) (verdict, error) {
	answers, failures := s.probe(dialer, hello)
	founder, hasGroup := "", false
	for i, answer := range answers {
		switch address := s.seeds[i]; {
		case failures[i] != nil:
		case answer.Cluster != "" && !strings.HasPrefix(answer.Cluster, s.digest):
			return keepWaiting, errOtherGroup(address)
		case answer.Cluster != "":
			hasGroup = true
		case answer.Digest != "" && answer.Digest != s.digest:
			failures[i] = fmt.Errorf("%s holds other data than this server: %w", address, errConflict)
		case !slices.Equal(answer.Peers, s.seeds):
			failures[i] = fmt.Errorf("%s has other peers: %q", address, answer.Peers)
		case founder == "" && (answer.Digest != "" || address == hello.Address):
			founder = address
		}
	}
	switch err := errors.Join(failures...); {
	case hasGroup:
		return dropData, nil
	case err != nil:
		return keepWaiting, err
	case !slices.Contains(s.seeds, hello.Address):
		return keepWaiting, errNotListed
	case founder == hello.Address:
		return startGroup, nil
	}
	return keepWaiting, nil
}

// obey acts on the verdict of the search s.
func (g *Manager) obey(s *search, v verdict) {
	switch v {
	case keepWaiting:
		return
	case startGroup:
		g.log.Info("no peer has other data, so this server starts the group with its own")
		g.leave()
		g.fail(g.becomeCluster(s.digest + newClusterID()[len(s.digest):]))
	case dropData:
		g.log.Info("the group began with the same data that this server has, so it drops its copy and joins")
		g.fail(g.beginSearch(s.seeds, asVoter))
	}
}
