package config

import (
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
)

// Replication is the settings of a server that is one of several.
type Replication struct {
	Advertise  string   // the address at which the others reach this server
	Peers      []string // the cluster to form or join
	ReplicaOf  string   // a server of the cluster to copy
	MasterUser string
	MasterAuth string
	TLS        bool // the server that ReplicaOf names is reached over TLS
	RequireTLS bool // peers must be reached over TLS

	SentinelPort int    // 0 for none
	SentinelName string // what Sentinel clients call the leader
}

// ErrLazySync refuses everysec: a server that forgot what it had confirmed would
// contradict its peers.
var ErrLazySync = errors.New("replication needs appendfsync always")

func (c *Config) replicationDirectives() []directive {
	r := &c.Replication
	same := func(s string) string { return s }
	return []directive{
		{"advertise", single(&r.Advertise, "HOST:PORT", same, optionalAddress), startOnly,
			"Address of this server's client port, as peers and clients reach it"},
		{"peers", addressList(&r.Peers), startOnly,
			"Addresses of the cluster to form or join, this server's among them"},
		{"replicaof slaveof", hostAndPort(&r.ReplicaOf), startOnly,
			"Server of which an empty server becomes a read-only copy"},
		{"masteruser primaryuser", text(&r.MasterUser, "USER"), secret,
			"User, with admin rights, as which this server signs in to its peers"},
		{"masterauth primaryauth", text(&r.MasterAuth, "PASSWORD"), secret,
			"Password with which this server signs in to its peers"},
		{"tls-replication", boolean(&r.TLS), live,
			"Reach the Redis that replicaof names over TLS"},
		{"tls-cluster", boolean(&r.RequireTLS), startOnly,
			"Refuse to start unless peers use TLS, which they do if advertise names tls-port"},
		{"sentinel-port", integer(&r.SentinelPort, 0, math.MaxUint16), startOnly,
			"Port on which this server answers as a Sentinel; 0 for none"},
		{"sentinel-name", single(&r.SentinelName, "NAME", same, oneWord), startOnly,
			"Name of the master that Sentinel clients ask for"},
	}
}

// ParseAddress checks a server's HOST:PORT, and returns it in its usual form.
func ParseAddress(address string) (string, error) {
	host, port, err := net.SplitHostPort(address)
	number, portErr := strconv.ParseUint(port, 10, 16)
	switch {
	case err != nil || portErr != nil || number == 0 || host == "" || len(host) > 255 ||
		strings.ContainsFunc(host, func(r rune) bool { return r <= ' ' || r == ',' }):
		return "", fmt.Errorf("%q is not HOST:PORT", address)
	case net.ParseIP(host).IsUnspecified():
		return "", fmt.Errorf("%q is no address that another server can dial", address)
	}
	return net.JoinHostPort(strings.ToLower(host), strconv.FormatUint(number, 10)), nil
}

func oneWord(name string) (string, error) {
	if name == "" || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' }) {
		return "", errors.New("must be one word")
	}
	return name, nil
}

func optionalAddress(address string) (string, error) {
	if address == "" {
		return "", nil
	}
	return ParseAddress(address)
}

func addressList(p *[]string) value {
	return value{
		syntax: "HOST:PORT,...",
		many:   true,
		get:    func() string { return strings.Join(*p, ",") },
		set: func(words []string) error {
			var addresses []string
			for word := range strings.FieldsFuncSeq(strings.Join(words, ","), func(r rune) bool { return r == ',' }) {
				address, err := ParseAddress(word)
				if err != nil {
					return err
				}
				if slices.Contains(addresses, address) {
					return fmt.Errorf("%s is listed twice", address)
				}
				addresses = append(addresses, address)
			}
			*p = addresses
			return nil
		},
	}
}

func hostAndPort(p *string) value {
	return value{
		syntax: "HOST PORT",
		many:   true,
		get: func() string {
			host, port, _ := net.SplitHostPort(*p) // both empty if unset
			return strings.TrimSpace(host + " " + port)
		},
		set: func(words []string) (err error) {
			switch {
			case strings.EqualFold(strings.Join(words, " "), "no one"):
				*p = ""
			case len(words) != 2:
				err = errors.New("takes a host and a port")
			default:
				*p, err = ParseAddress(net.JoinHostPort(words[0], words[1]))
			}
			return err
		},
	}
}

func (c *Config) checkReplication() error {
	r := &c.Replication
	switch {
	case len(r.Peers) > 0 && r.ReplicaOf != "":
		return errors.New("peers and replicaof can't be used together: a replica names any one server of its cluster")
	case len(r.Peers) > 0 && r.Advertise == "":
		return errors.New("peers needs advertise, the address at which they reach this server")
	case r.ReplicaOf != "" && r.ReplicaOf == r.Advertise:
		return errors.New("replicaof names this server itself")
	case r.RequireTLS && !c.PeersUseTLS():
		return errors.New("tls-cluster is on, but peers would not use TLS: set tls-port, and give that port in advertise")
	}
	for _, address := range r.Peers { // replicaof may name a Redis, so it is checked on contact
		if err := c.CheckPeer(address); err != nil {
			return err
		}
	}
	return nil
}

// CheckPeer reports why these settings allow no replication with a server.
func (c *Config) CheckPeer(address string) error {
	host, _, _ := net.SplitHostPort(address) // ParseAddress has checked it
	local := host == "localhost" || net.ParseIP(host).IsLoopback()
	certified := c.PeersUseTLS() && c.TLS.AuthClients == ClientAuthRequired
	switch {
	case c.AppendFsync != FsyncAlways:
		return ErrLazySync
	case c.Replication.TLS && !c.PeersUseTLS():
		return errors.New("tls-replication is on, but peers would not use TLS: set tls-port, and give that port in advertise")
	case !local && !certified && c.Replication.MasterAuth == "":
		return fmt.Errorf("%s is beyond loopback, which needs credentials: set requirepass and masterauth on every server", address)
	}
	return nil
}

// PeersUseTLS reports whether the port that peers dial is the TLS one.
func (c *Config) PeersUseTLS() bool {
	_, advertised, _ := net.SplitHostPort(c.Replication.Advertise) // empty if unset
	return c.TLS.Port != 0 && (c.Port == 0 || advertised != strconv.Itoa(c.Port))
}

// PeerPort returns the port on which this server takes its peers.
func (c *Config) PeerPort() int {
	if c.PeersUseTLS() {
		return c.TLS.Port
	}
	return c.Port
}
