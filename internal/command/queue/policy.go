// Package queue has what Millrace adds to streams: policies, dead letters, retention
// and schedules, and the upkeep that carries them out.
package queue

import (
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/command/entries"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/redis/acl"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
)

// Family returns these commands, for the shard that c belongs to.
func Family(c *entries.Call) engine.Family {
	u := &upkeep{call: c}
	return engine.Family{Group: "stream", Category: acl.Stream, Commands: append(commands(c), surveyCommands(c)...), Upkeep: u.run}
}

// commands are the stream commands that Redis lacks, beside XGROUP CONFIG.
func commands(c *entries.Call) []engine.Command {
	return []engine.Command{
		{Name: "xredrive", Arity: -2, Flags: engine.Write | engine.DenyOOM, Keys: engine.KeyAt(1, engine.KeyRW|engine.KeyAccess|engine.KeyDelete), Run: c.Bind(xredrive),
			Syntax: "deadletter-key [COUNT count | " + entries.IDsSyntax + "]", Summary: "Gives dead letters back to the groups that failed them."},
		{Name: "xcfgget", Arity: 2, Flags: engine.ReadOnly | engine.Fast, Keys: engine.KeyAt(1, engine.KeyRO), Run: c.Bind(xcfgget),
			Syntax: "key", Summary: "Shows a stream's settings."},
		{Name: "xschedule", Arity: -6, Flags: engine.Write | engine.DenyOOM | engine.Fast, Keys: engine.KeyAt(1, engine.KeyRW|engine.KeyUpdate), Run: c.Bind(xschedule),
			Syntax:  "key <IN milliseconds | AT unix-time-milliseconds> field value [field value ...]",
			Summary: "Appends an entry to a stream at a later time."},
		{Name: "xunschedule", Arity: 3, Flags: engine.Write | engine.Fast, Keys: engine.KeyAt(1, engine.KeyRW|engine.KeyDelete), Run: c.Bind(xunschedule),
			Syntax: "key token", Summary: "Withdraws a scheduled entry."},
		{Name: "xscheduled", Arity: -2, Flags: engine.ReadOnly, Keys: engine.KeyAt(1, engine.KeyRO|engine.KeyAccess), Run: c.Bind(xscheduled),
			Syntax: "key [COUNT count]", Summary: "Counts a stream's scheduled entries, and lists the next ones."},
	}
}

// ConfigCommand returns XGROUP CONFIG.
func ConfigCommand(c *entries.Call) engine.Command {
	return engine.Command{
		Name: "config", Arity: -4, Flags: engine.Write, Run: c.Bind(xgroupConfig),
		Keys: []engine.KeySpec{{Flags: engine.KeyRW | engine.KeyUpdate | engine.KeyVariableFlags, Index: 2, Step: 1, Find: findPolicyKey}},
		Syntax: "key group [ACKWAIT ms] [BACKOFF factor max-ms] [MAXDELIVER count] [DEADLETTER key] " +
			"[MAXPENDING count] [CONSUMERTTL ms]",
		Summary: "Sets a group's policy, or shows it with the group's counters.",
	}
}

// findPolicyKey leaves out the dead-letter key, which need not be an argument.
// The command checks access to that itself.
func findPolicyKey(args [][]byte, yield func(int, engine.KeyFlags) bool) {
	if len(args) > 4 {
		yield(2, engine.KeyRW|engine.KeyUpdate)
	} else if len(args) > 2 {
		yield(2, engine.KeyRO|engine.KeyAccess)
	}
}

func xgroupConfig(c *entries.Call) error {
	s, g, err := c.NamedGroup()
	if err != nil {
		return err
	}
	if len(c.Args) == 4 {
		return writePolicy(c, s, g)
	}
	policy := g.Policy()
	if err := parsePolicy(&policy, c.Args[4:]); err != nil {
		return err
	}
	switch {
	case policy.DeadLetterNamed:
	case policy.MaxDeliver == 0:
		policy.DeadLetter = ""
	case policy.DeadLetter == "":
		// The name is fixed here, where access to it is checked, and outlives a RENAME.
		policy.DeadLetter = s.Key() + ":" + g.Name() + ":dead"
	}
	if err := checkPolicy(c, s, g.Policy(), policy); err != nil {
		return err
	}
	if policy != g.Policy() {
		g.SetPolicy(policy)
		c.Announce(s.Object, config.EventStream, "xgroup-config")
		c.Wake(s.Object)
	}
	c.Out.OK()
	return nil
}

func checkPolicy(c *entries.Call, s keyspace.Stream, old, policy stream.Policy) error {
	switch {
	case policy.AckWait == 0 && policy.BackoffFactor != 0:
		return resp.Error("ERR BACKOFF requires ACKWAIT")
	case policy.AckWait == 0 && policy.MaxDeliver != 0:
		return resp.Error("ERR MAXDELIVER requires ACKWAIT")
	case policy.DeadLetter == "":
		return nil
	case policy.DeadLetter == old.DeadLetter && policy.MaxDeliver == old.MaxDeliver:
		return nil // a key that has gone bad must not lock the other options
	}
	if err := c.AuthorizeKey([]byte(policy.DeadLetter), acl.Writes); err != nil {
		return err
	}
	// Dead letters are copies, which the user might be able to read where they land.
	if err := c.AuthorizeKey([]byte(s.Key()), acl.Reads); err != nil {
		return err
	}
	_, err := deadLetterStream(c, s, policy.DeadLetter)
	return err
}

// parsePolicy changes the options that args name.
func parsePolicy(p *stream.Policy, args [][]byte) (err error) {
	var given []string
	for len(args) > 0 && err == nil {
		name, used := strings.ToUpper(string(resp.Clip(args[0], resp.MaxEchoLen))), 2
		if slices.Contains(given, name) {
			return resp.Errorf("%s specified multiple times", name)
		}
		given = append(given, name)
		switch {
		case len(args) == 1:
			return resp.Errorf("syntax error, XGROUP CONFIG expects an option and its value at '%s'", resp.Clip(args[0], resp.MaxEchoLen))
		case resp.Is(args[0], "ackwait"):
			p.AckWait, err = parseMillisOption(name, args[1])
		case resp.Is(args[0], "consumerttl"):
			p.ConsumerTTL, err = parseMillisOption(name, args[1])
		case resp.Is(args[0], "maxdeliver"):
			p.MaxDeliver, err = parseLimitOption(name, args[1], stream.MaxPolicyCount, "deliveries")
		case resp.Is(args[0], "maxpending"):
			p.MaxPending, err = parseLimitOption(name, args[1], stream.MaxPolicyCount, "entries")
		case resp.Is(args[0], "backoff"):
			used, err = parseBackoff(p, args)
		case resp.Is(args[0], "deadletter"):
			err = parseDeadLetter(p, args[1])
		default:
			return resp.Errorf("Unrecognized XGROUP CONFIG option '%s'", resp.Clip(args[0], resp.MaxEchoLen))
		}
		args = args[used:]
	}
	return err
}

// parseLimitOption reads the value of an option that 0 turns off.
func parseLimitOption(name string, arg []byte, most int64, unit string) (int64, error) {
	n, ok := resp.ParseInt(arg)
	if !ok || n < 0 || n > most {
		return 0, resp.Errorf("%s must be an integer between 0 and %d %s", name, most, unit)
	}
	return n, nil
}

func parseMillisOption(name string, arg []byte) (int64, error) {
	return parseLimitOption(name, arg, stream.MaxMillis, "milliseconds")
}

// parseBackoff returns how many arguments the option takes. A factor of 0 needs no max-ms.
func parseBackoff(p *stream.Policy, args [][]byte) (used int, err error) {
	factor, ok := resp.ParseFloat(args[1])
	if !ok || (factor != 0 && factor < 1) || factor > stream.MaxBackoffFactor {
		return 0, resp.Errorf("BACKOFF factor must be 0, or a number between 1 and %d", stream.MaxBackoffFactor)
	}
	var most int64
	used = 2
	if len(args) > 2 {
		if most, ok = resp.ParseInt(args[2]); ok {
			used++
		}
	}
	switch {
	case factor == 0 && most >= 0:
		p.BackoffFactor, p.BackoffMax = 0, 0
	case most < 1 || most > stream.MaxMillis:
		return 0, resp.Errorf("BACKOFF max-ms must be an integer between 1 and %d milliseconds", stream.MaxMillis)
	default:
		p.BackoffFactor, p.BackoffMax = factor, most
	}
	return used, nil
}

func parseDeadLetter(p *stream.Policy, key []byte) error {
	switch string(key) {
	case "":
		return resp.Error("ERR DEADLETTER requires a non-empty key, or 0")
	case "0":
		p.DeadLetter, p.DeadLetterNamed = "", false
	default:
		p.DeadLetter, p.DeadLetterNamed = string(key), true
	}
	return nil
}

func writePolicy(c *entries.Call, s keyspace.Stream, g keyspace.Group) error {
	held, err := heldBack(c, s, g)
	if err != nil {
		return err
	}
	var policy stream.Enforcement
	if g.Enforcement() != nil {
		policy = *g.Enforcement()
	}
	const otherFields = 11
	c.Out.Map(otherFields + int(stream.CounterKinds))
	c.Out.Field("ackwait").Int64(policy.AckWait)
	c.Out.Field("backoff").Double(policy.BackoffFactor)
	c.Out.Field("backoff-max").Int64(policy.BackoffMax)
	c.Out.Field("maxdeliver").Int64(policy.MaxDeliver)
	writeOptionalField(c, "deadletter", policy.DeadLetter)
	c.Out.Field("maxpending").Int64(policy.MaxPending)
	c.Out.Field("consumerttl").Int64(policy.ConsumerTTL)
	c.Out.Field("pending").Int(g.PendingCount())
	for counter, total := range g.Totals() {
		c.Out.Field(stream.Counter(counter).String()).Int64(total)
	}
	c.Out.Field("retention-held").Int(held)
	c.Out.Field("dead-letter-failures").Int64(policy.Failures)
	writeOptionalField(c, "dead-letter-error", policy.Failure)
	return nil
}

// writeOptionalField writes a null for empty text.
func writeOptionalField(c *entries.Call, name, text string) {
	c.Out.BulkString(name)
	if text == "" {
		c.Out.Null()
	} else {
		c.Out.BulkString(text)
	}
}
