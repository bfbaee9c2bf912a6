package command

import (
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/redis/resp"
)

// tracking is a session's CLIENT TRACKING settings. Its prefixes are topics.
type tracking struct {
	on, broadcast, optIn, optOut, noLoop bool

	redirect       int64 // the session that gets the invalidations, unless 0
	redirectBroken bool
	caching        bool // CLIENT CACHING has made an exception of the next command
}

func clientTracking(c *Call) error {
	s := c.session
	asked, prefixes, err := c.parseTrackingOptions()
	switch {
	case err != nil:
		return err
	case is(c.Args[2], "off"):
		s.stopTracking()
	case is(c.Args[2], "on"):
		if err := s.checkTrackingModes(asked, prefixes); err != nil {
			return err
		}
		if err := s.checkPrefixes(prefixes); err != nil {
			return err
		}
		s.startTracking(asked, prefixes)
	default:
		return errSyntax
	}
	c.Out.OK()
	return nil
}

func (c *Call) parseTrackingOptions() (t tracking, prefixes []string, err error) {
	for args := c.Args[3:]; len(args) > 0; args = args[1:] {
		switch name := args[0]; {
		case is(name, "redirect") && len(args) > 1:
			if args = args[1:]; t.redirect != 0 {
				return t, nil, resp.Error("ERR A client can only redirect to a single other client")
			}
			if t.redirect, err = parseInt(args[0]); err != nil {
				return t, nil, err
			}
			if c.engine.sessions[t.redirect] == nil {
				return t, nil, resp.Error("ERR The client ID you want redirect to does not exist")
			}
		case is(name, "prefix") && len(args) > 1:
			prefixes, args = append(prefixes, string(args[1])), args[1:]
		case is(name, "bcast"):
			t.broadcast = true
		case is(name, "optin"):
			t.optIn = true
		case is(name, "optout"):
			t.optOut = true
		case is(name, "noloop"):
			t.noLoop = true
		default:
			return t, nil, errSyntax
		}
	}
	return t, prefixes, nil
}

func (s *Session) checkTrackingModes(asked tracking, prefixes []string) error {
	const switchFirst = " before disabling tracking for this client, and then re-enabling it with a different mode."
	switch now := s.tracking; {
	case len(prefixes) > 0 && !asked.broadcast:
		return resp.Error("ERR PREFIX option requires BCAST mode to be enabled")
	case now.on && now.broadcast != asked.broadcast:
		return resp.Error("ERR You can't switch BCAST mode on/off" + switchFirst)
	case asked.broadcast && (asked.optIn || asked.optOut):
		return resp.Error("ERR OPTIN and OPTOUT are not compatible with BCAST")
	case asked.optIn && asked.optOut:
		return resp.Error("ERR You can't specify both OPTIN mode and OPTOUT mode")
	case asked.optIn && now.optOut, asked.optOut && now.optIn:
		return resp.Error("ERR You can't switch OPTIN/OPTOUT mode" + switchFirst)
	}
	return nil
}

// maxPrefixes bounds a session's prefixes, which are compared pair by pair.
const maxPrefixes = 1024

func (s *Session) checkPrefixes(prefixes []string) error {
	const overlap = "Prefix '%s' overlaps with %s prefix '%s'. Prefixes for a single client must not overlap."
	existing := s.followed(prefixTopic)
	if len(existing)+len(prefixes) > maxPrefixes {
		return errorf("a client can track at most %d prefixes", maxPrefixes)
	}
	for i, prefix := range prefixes {
		overlaps := func(other string) bool { return strings.HasPrefix(prefix, other) || strings.HasPrefix(other, prefix) }
		if j := slices.IndexFunc(existing, overlaps); j >= 0 {
			return errorf(overlap, prefix, "an existing", existing[j])
		}
		if j := slices.IndexFunc(prefixes[i+1:], overlaps); j >= 0 {
			return errorf(overlap, prefix, "another provided", prefixes[i+1+j])
		}
	}
	return nil
}

func (s *Session) startTracking(asked tracking, prefixes []string) {
	asked.on, asked.caching = true, s.tracking.caching
	s.tracking = asked
	s.engine.tracker.sessions[s] = struct{}{}
	if asked.broadcast && len(prefixes) == 0 {
		prefixes = []string{""}
	}
	for _, prefix := range prefixes {
		s.follow(prefixTopic, prefix)
	}
}

// stopTracking leaves the keys that the session read in the table, where they
// go when they next change.
func (s *Session) stopTracking() {
	s.tracking = tracking{}
	s.unfollowAll(prefixTopic)
	delete(s.engine.tracker.sessions, s)
}

func clientCaching(c *Call) error {
	t, yes, no := &c.session.tracking, is(c.Args[2], "yes"), is(c.Args[2], "no")
	switch {
	case !t.on:
		return resp.Error("ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled")
	case !yes && !no:
		return errSyntax
	case yes && !t.optIn:
		return resp.Error("ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.")
	case no && !t.optOut:
		return resp.Error("ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.")
	}
	t.caching = true
	c.Out.OK()
	return nil
}

// expireCaching ends CLIENT CACHING's exception, which lasts through other
// CLIENT commands and through a whole transaction.
func (s *Session) expireCaching() {
	s.tracking.caching = s.transaction.open || s.lastCommand != nil && strings.HasPrefix(s.lastCommand.FullName, "client|")
}

// redirection is -1 without tracking, and 0 without a redirect.
func (t *tracking) redirection() int64 {
	if !t.on {
		return -1
	}
	return t.redirect
}

func clientGetRedir(c *Call) error {
	c.Out.Int64(c.session.tracking.redirection())
	return nil
}

func clientTrackingInfo(c *Call) error {
	t := &c.session.tracking
	var flags []string
	for _, flag := range []struct {
		name string
		set  bool
	}{
		{"off", !t.on}, {"on", t.on}, {"bcast", t.broadcast},
		{"optin", t.optIn}, {"caching-yes", t.optIn && t.caching},
		{"optout", t.optOut}, {"caching-no", t.optOut && t.caching},
		{"noloop", t.noLoop}, {"broken_redirect", t.redirectBroken},
	} {
		if flag.set {
			flags = append(flags, flag.name)
		}
	}
	c.Out.Map(3)
	c.Out.Field("flags").StringSet(flags)
	c.Out.Field("redirect").Int64(t.redirection())
	c.Out.Field("prefixes").Strings(c.session.followed(prefixTopic))
	return nil
}
