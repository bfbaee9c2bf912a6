package connection

import (
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/engine/tracking"
	"github.com/millrace/millrace/internal/redis/resp"
)

func clientTracking(c *engine.Call) error {
	s := c.Session
	asked, prefixes, err := parseTrackingOptions(c)
	switch {
	case err != nil:
		return err
	case resp.Is(c.Args[2], "off"):
		c.Engine.Tracker.Stop(&s.Tracking)
	case resp.Is(c.Args[2], "on"):
		if err := checkTrackingModes(s, asked, prefixes); err != nil {
			return err
		}
		if err := checkPrefixes(s, prefixes); err != nil {
			return err
		}
		c.Engine.Tracker.Start(&s.Tracking, asked, prefixes)
	default:
		return resp.ErrSyntax
	}
	c.Out.OK()
	return nil
}

func parseTrackingOptions(c *engine.Call) (t tracking.Options, prefixes []string, err error) {
	for args := c.Args[3:]; len(args) > 0; args = args[1:] {
		switch name := args[0]; {
		case resp.Is(name, "redirect") && len(args) > 1:
			args = args[1:]
			if t.Redirect != 0 {
				return t, nil, resp.Error("ERR A client can only redirect to a single other client")
			}
			t.Redirect, err = resp.IntArg(args[0])
			if err != nil {
				return t, nil, err
			}
			if c.Engine.Sessions()[t.Redirect] == nil {
				return t, nil, resp.Error("ERR The client ID you want redirect to does not exist")
			}
		case resp.Is(name, "prefix") && len(args) > 1:
			prefixes, args = append(prefixes, string(args[1])), args[1:]
		case resp.Is(name, "bcast"):
			t.Broadcast = true
		case resp.Is(name, "optin"):
			t.OptIn = true
		case resp.Is(name, "optout"):
			t.OptOut = true
		case resp.Is(name, "noloop"):
			t.NoLoop = true
		default:
			return t, nil, resp.ErrSyntax
		}
	}
	return t, prefixes, nil
}

func checkTrackingModes(s *engine.Session, asked tracking.Options, prefixes []string) error {
	const switchFirst = " before disabling tracking for this client, and then re-enabling it with a different mode."
	switch now := s.Tracking; {
	case len(prefixes) > 0 && !asked.Broadcast:
		return resp.Error("ERR PREFIX option requires BCAST mode to be enabled")
	case now.On && now.Broadcast != asked.Broadcast:
		return resp.Error("ERR You can't switch BCAST mode on/off" + switchFirst)
	case asked.Broadcast && (asked.OptIn || asked.OptOut):
		return resp.Error("ERR OPTIN and OPTOUT are not compatible with BCAST")
	case asked.OptIn && asked.OptOut:
		return resp.Error("ERR You can't specify both OPTIN mode and OPTOUT mode")
	case asked.OptIn && now.OptOut, asked.OptOut && now.OptIn:
		return resp.Error("ERR You can't switch OPTIN/OPTOUT mode" + switchFirst)
	}
	return nil
}

// maxPrefixes bounds a session's prefixes, which are compared pair by pair.
const maxPrefixes = 1024

func checkPrefixes(s *engine.Session, prefixes []string) error {
	const overlap = "Prefix '%s' overlaps with %s prefix '%s'. Prefixes for a single client must not overlap."
	existing := s.Tracking.Prefixes
	if len(existing)+len(prefixes) > maxPrefixes {
		return resp.Errorf("a client can track at most %d prefixes", maxPrefixes)
	}
	for i, prefix := range prefixes {
		overlaps := func(other string) bool { return strings.HasPrefix(prefix, other) || strings.HasPrefix(other, prefix) }
		if j := slices.IndexFunc(existing, overlaps); j >= 0 {
			return resp.Errorf(overlap, prefix, "an existing", existing[j])
		}
		if j := slices.IndexFunc(prefixes[i+1:], overlaps); j >= 0 {
			return resp.Errorf(overlap, prefix, "another provided", prefixes[i+1+j])
		}
	}
	return nil
}

func clientCaching(c *engine.Call) error {
	t, yes, no := &c.Session.Tracking, resp.Is(c.Args[2], "yes"), resp.Is(c.Args[2], "no")
	switch {
	case !t.On:
		return resp.Error("ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled")
	case !yes && !no:
		return resp.ErrSyntax
	case yes && !t.OptIn:
		return resp.Error("ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.")
	case no && !t.OptOut:
		return resp.Error("ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.")
	}
	t.Caching = true
	c.Out.OK()
	return nil
}

func clientGetRedir(c *engine.Call) error {
	c.Out.Int64(c.Session.Tracking.Redirection())
	return nil
}

func clientTrackingInfo(c *engine.Call) error {
	t := &c.Session.Tracking
	var flags []string
	for _, flag := range []struct {
		name string
		set  bool
	}{
		{"off", !t.On}, {"on", t.On}, {"bcast", t.Broadcast},
		{"optin", t.OptIn}, {"caching-yes", t.OptIn && t.Caching},
		{"optout", t.OptOut}, {"caching-no", t.OptOut && t.Caching},
		{"noloop", t.NoLoop}, {"broken_redirect", t.RedirectBroken},
	} {
		if flag.set {
			flags = append(flags, flag.name)
		}
	}
	c.Out.Map(3)
	c.Out.Field("flags").StringSet(flags)
	c.Out.Field("redirect").Int64(t.Redirection())
	c.Out.Field("prefixes").Strings(t.Prefixes)
	return nil
}
