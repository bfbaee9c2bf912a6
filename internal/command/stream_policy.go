package command

import (
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/acl"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/stream"
)

// queueCommands are the stream commands that Redis lacks, beside XGROUP CONFIG.
var queueCommands = []Command{
	{Name: "xredrive", Arity: -2, Flags: Write | DenyOOM, Keys: keyAt(1, KeyRW|KeyAccess|KeyDelete), run: xredrive,
		Syntax: "deadletter-key [COUNT count | " + idsSyntax + "]", Summary: "Gives dead letters back to the groups that failed them."},
	{Name: "xcfgget", Arity: 2, Flags: ReadOnly | Fast, Keys: keyAt(1, KeyRO), run: xcfgget,
		Syntax: "key", Summary: "Shows a stream's settings."},
	{Name: "xschedule", Arity: -6, Flags: Write | DenyOOM | Fast, Keys: keyAt(1, KeyRW|KeyUpdate), run: xschedule,
		Syntax:  "key <IN milliseconds | AT unix-time-milliseconds> field value [field value ...]",
		Summary: "Appends an entry to a stream at a later time."},
	{Name: "xunschedule", Arity: 3, Flags: Write | Fast, Keys: keyAt(1, KeyRW|KeyDelete), run: xunschedule,
		Syntax: "key token", Summary: "Withdraws a scheduled entry."},
	{Name: "xscheduled", Arity: -2, Flags: ReadOnly, Keys: keyAt(1, KeyRO|KeyAccess), run: xscheduled,
		Syntax: "key [COUNT count]", Summary: "Counts a stream's scheduled entries, and lists the next ones."},
}

var xgroupConfigSubcommand = Command{
	Name: "config", Arity: -4, Flags: Write, run: xgroupConfig,
	Keys: []KeySpec{{Flags: KeyRW | KeyUpdate | KeyVariableFlags, Index: 2, Step: 1, find: findPolicyKey}},
	Syntax: "key group [ACKWAIT ms] [BACKOFF factor max-ms] [MAXDELIVER count] [DEADLETTER key] " +
		"[MAXPENDING count] [CONSUMERTTL ms]",
	Summary: "Sets a group's policy, or shows it with the group's counters.",
}

// findPolicyKey leaves out the dead-letter key, which need not be an argument.
// The command checks access to that itself.
func findPolicyKey(args [][]byte, yield func(int, KeyFlags) bool) {
	if len(args) > 4 {
		yield(2, KeyRW|KeyUpdate)
	} else if len(args) > 2 {
		yield(2, KeyRO|KeyAccess)
	}
}

func xgroupConfig(c *Call) error {
	s, g, err := c.namedGroup()
	if err != nil {
		return err
	}
	if len(c.Args) == 4 {
		return c.writePolicy(s, g)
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
	if err := c.checkPolicy(s, g.Policy(), policy); err != nil {
		return err
	}
	if policy != g.Policy() {
		g.SetPolicy(policy)
		c.announce(s.Object, config.EventStream, "xgroup-config")
		c.wakeReaders(s)
	}
	c.Out.OK()
	return nil
}

func (c *Call) checkPolicy(s keyspace.Stream, old, policy stream.Policy) error {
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
	if err := c.authorizeKey([]byte(policy.DeadLetter), acl.Writes); err != nil {
		return err
	}
	// Dead letters are copies, which the user might be able to read where they land.
	if err := c.authorizeKey([]byte(s.Key()), acl.Reads); err != nil {
		return err
	}
	_, err := c.deadLetterStream(s, policy.DeadLetter)
	return err
}

// parsePolicy changes the options that args name.
func parsePolicy(p *stream.Policy, args [][]byte) (err error) {
	var given []string
	for len(args) > 0 && err == nil {
		name, used := strings.ToUpper(string(clip(args[0], maxEchoLen))), 2
		if slices.Contains(given, name) {
			return errorf("%s specified multiple times", name)
		}
		switch given = append(given, name); {
		case len(args) == 1:
			return errorf("syntax error, XGROUP CONFIG expects an option and its value at '%s'", clip(args[0], maxEchoLen))
		case is(args[0], "ackwait"):
			p.AckWait, err = parseMillisOption(name, args[1])
		case is(args[0], "consumerttl"):
			p.ConsumerTTL, err = parseMillisOption(name, args[1])
		case is(args[0], "maxdeliver"):
			p.MaxDeliver, err = parseLimitOption(name, args[1], stream.MaxPolicyCount, "deliveries")
		case is(args[0], "maxpending"):
			p.MaxPending, err = parseLimitOption(name, args[1], stream.MaxPolicyCount, "entries")
		case is(args[0], "backoff"):
			used, err = parseBackoff(p, args)
		case is(args[0], "deadletter"):
			err = parseDeadLetter(p, args[1])
		default:
			return errorf("Unrecognized XGROUP CONFIG option '%s'", clip(args[0], maxEchoLen))
		}
		args = args[used:]
	}
	return err
}

// parseLimitOption reads the value of an option that 0 turns off.
func parseLimitOption(name string, arg []byte, most int64, unit string) (int64, error) {
	n, ok := resp.ParseInt(arg)
	if !ok || n < 0 || n > most {
		return 0, errorf("%s must be an integer between 0 and %d %s", name, most, unit)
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
		return 0, errorf("BACKOFF factor must be 0, or a number between 1 and %d", stream.MaxBackoffFactor)
	}
	var most int64
	if used = 2; len(args) > 2 {
		if most, ok = resp.ParseInt(args[2]); ok {
			used++
		}
	}
	switch {
	case factor == 0 && most >= 0:
		p.BackoffFactor, p.BackoffMax = 0, 0
	case most < 1 || most > stream.MaxMillis:
		return 0, errorf("BACKOFF max-ms must be an integer between 1 and %d milliseconds", stream.MaxMillis)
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

func (c *Call) writePolicy(s keyspace.Stream, g keyspace.Group) error {
	held, err := c.heldBack(s, g)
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
	c.writeOptionalField("deadletter", policy.DeadLetter)
	c.Out.Field("maxpending").Int64(policy.MaxPending)
	c.Out.Field("consumerttl").Int64(policy.ConsumerTTL)
	c.Out.Field("pending").Int(g.PendingCount())
	for counter, total := range g.Totals() {
		c.Out.Field(stream.Counter(counter).String()).Int64(total)
	}
	c.Out.Field("retention-held").Int(held)
	c.Out.Field("dead-letter-failures").Int64(policy.Failures)
	c.writeOptionalField("dead-letter-error", policy.Failure)
	return nil
}

// writeOptionalField writes a null for empty text.
func (c *Call) writeOptionalField(name, text string) {
	if c.Out.BulkString(name); text == "" {
		c.Out.Null()
	} else {
		c.Out.BulkString(text)
	}
}
