package command

import (
	"strconv"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/glob"
	"github.com/millrace/millrace/internal/redis/resp"
)

const (
	pubSubFlags      = PubSub | Loading | Stale
	publishFlags     = pubSubFlags | Fast | MayWrite
	unsubscribeFlags = pubSubFlags | NoScript
	subscribeFlags   = unsubscribeFlags | DenyOOM
)

var pubSubCommands = []Command{
	{Name: "subscribe", Arity: -2, Flags: subscribeFlags, run: subscribe(channelTopic),
		Syntax: "channel [channel ...]", Summary: "Listens to channels."},
	{Name: "psubscribe", Arity: -2, Flags: subscribeFlags, run: subscribe(patternTopic),
		Syntax: "pattern [pattern ...]", Summary: "Listens to the channels that match patterns."},
	{Name: "ssubscribe", Arity: -2, Flags: subscribeFlags, Keys: keysFrom(1, -1, 1, KeyNotKey), run: subscribe(shardTopic),
		Syntax: "shardchannel [shardchannel ...]", Summary: "Listens to shard channels."},
	{Name: "unsubscribe", Arity: -1, Flags: unsubscribeFlags, run: unsubscribe(channelTopic),
		Syntax: "[channel [channel ...]]", Summary: "Stops listening to some channels, or to all."},
	{Name: "punsubscribe", Arity: -1, Flags: unsubscribeFlags, run: unsubscribe(patternTopic),
		Syntax: "[pattern [pattern ...]]", Summary: "Stops listening to some patterns, or to all."},
	{Name: "sunsubscribe", Arity: -1, Flags: unsubscribeFlags, Keys: keysFrom(1, -1, 1, KeyNotKey), run: unsubscribe(shardTopic),
		Syntax: "[shardchannel [shardchannel ...]]", Summary: "Stops listening to some shard channels, or to all."},
	{Name: "publish", Arity: 3, Flags: publishFlags, run: publish,
		Syntax: "channel message", Summary: "Sends a message to those who listen now. It is not stored."},
	{Name: "spublish", Arity: 3, Flags: publishFlags, Keys: keyAt(1, KeyNotKey), run: spublish,
		Syntax: "shardchannel message", Summary: "Sends a message to those who listen to a shard channel."},
	{Name: "pubsub", Arity: -2, Summary: "Inspects subscriptions.", Subcommands: []Command{
		{Name: "channels", Arity: -2, Flags: pubSubFlags, run: listChannels(channelTopic),
			Syntax: "[pattern]", Summary: "Lists the channels that have subscribers."},
		{Name: "numsub", Arity: -2, Flags: pubSubFlags, run: countSubscribers(channelTopic),
			Syntax: "[channel [channel ...]]", Summary: "Counts the subscribers of each channel."},
		{Name: "numpat", Arity: 2, Flags: pubSubFlags, run: countPatterns,
			Summary: "Counts the patterns that have subscribers."},
		{Name: "shardchannels", Arity: -2, Flags: pubSubFlags, run: listChannels(shardTopic),
			Syntax: "[pattern]", Summary: "Lists the shard channels that have subscribers."},
		{Name: "shardnumsub", Arity: -2, Flags: pubSubFlags, run: countSubscribers(shardTopic),
			Syntax: "[shardchannel [shardchannel ...]]", Summary: "Counts the subscribers of each shard channel."},
		helpSubcommand,
	}},
}

var subscriptionKinds = [...]topicKind{channelTopic, patternTopic, shardTopic}

// messageScratch is the memory in which messages are put together.
type messageScratch struct {
	encoded          resp.Writer
	channel, payload []byte
}

// speaksOnlyPubSub reports whether the client could not tell a reply from a message.
func (s *Session) speaksOnlyPubSub() bool { return s.subscribed && !s.Out.RESP3 }

// checkSubscribedMode is for a session that speaksOnlyPubSub.
func checkSubscribedMode(command *Command) error {
	switch command.FullName {
	case "subscribe", "psubscribe", "ssubscribe", "unsubscribe", "punsubscribe", "sunsubscribe", "ping", "quit", "reset":
		return nil
	}
	return errorf("Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context",
		command.FullName)
}

func subscribe(kind topicKind) func(*Call) error {
	return func(c *Call) error {
		if kind == shardTopic && c.nested() {
			return resp.Error("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client")
		}
		for _, name := range toStrings(c.Args[1:]) {
			c.session.follow(kind, name)
			c.confirmSubscription(kind, &name)
		}
		return nil
	}
}

func unsubscribe(kind topicKind) func(*Call) error {
	return func(c *Call) error {
		names := toStrings(c.Args[1:])
		if len(names) == 0 {
			names = c.session.followed(kind)
		}
		for _, name := range names {
			c.session.unfollow(kind, name)
			c.confirmSubscription(kind, &name)
		}
		if len(names) == 0 {
			c.confirmSubscription(kind, nil)
		}
		return nil
	}
}

// confirmSubscription follows each change of a subscription, or the lack of one.
func (c *Call) confirmSubscription(kind topicKind, name *string) {
	s, out := c.session, c.Out
	count, shards := len(s.following[channelTopic])+len(s.following[patternTopic]), len(s.following[shardTopic])
	if s.subscribed = count+shards > 0; kind == shardTopic {
		count = shards
	}
	if s.replies != replyOn { // which does not silence pushes
		out = &s.pushes.deferred
		out.RESP3 = c.Out.RESP3
	}
	out.Push(3)
	out.BulkString(c.Command.Name)
	if name == nil {
		out.Null()
	} else {
		out.BulkString(*name)
	}
	out.Int(count)
}

func (s *Session) unsubscribeAll() {
	for _, kind := range subscriptionKinds {
		s.unfollowAll(kind)
	}
	s.subscribed = false
}

func publish(c *Call) error {
	c.Out.Int(c.engine.publish(c.Args[1], c.Args[2]))
	return nil
}

func spublish(c *Call) error {
	c.Out.Int(c.engine.deliver(c.engine.topics[shardTopic].byName[string(c.Args[1])], shardTopic, c.Args[1], c.Args[2]))
	return nil
}

// publish returns the number of subscriptions that the message matched.
func (e *Engine) publish(channel, payload []byte) int {
	return e.publishIn(&e.topics, channel, payload)
}

func (e *Engine) publishIn(space *[topicKinds]topics, channel, payload []byte) int {
	n := e.deliver(space[channelTopic].byName[string(channel)], channelTopic, channel, payload)
	if patterns := space[patternTopic].all; len(patterns) > 0 {
		name := string(channel)
		for _, t := range patterns {
			if glob.Match(t.name, name) {
				n += e.deliver(t, patternTopic, channel, payload)
			}
		}
	}
	return n
}

// deliver pushes a message to the followers of t, which may be nil, and counts
// them. It is encoded once: the two protocols differ in its first byte alone.
func (e *Engine) deliver(t *topic, kind topicKind, channel, payload []byte) int {
	if t == nil {
		return 0
	}
	w := &e.messages.encoded
	switch kind {
	case patternTopic:
		w.Array(4)
		w.Field("pmessage").BulkString(t.name)
	case shardTopic:
		w.Array(3)
		w.BulkString("smessage")
	default:
		w.Array(3)
		w.BulkString("message")
	}
	w.Bulk(channel)
	w.Bulk(payload)
	for _, s := range t.followers {
		if w.Buf[0] = '*'; s.Out.RESP3 {
			w.Buf[0] = '>'
		}
		s.push(w.Buf)
	}
	w.Buf = emptied(w.Buf)
	return len(t.followers)
}

// publishEvent sends a keyspace event on the kinds of channel that are turned on.
func (e *Engine) publishEvent(name keyName, event string) {
	if len(e.topics[channelTopic].all)+len(e.topics[patternTopic].all) == 0 {
		return
	}
	send := func(space, subject, payload string) {
		m := &e.messages
		m.channel = strconv.AppendInt(append(m.channel, space...), int64(name.db), 10)
		m.channel, m.payload = append(append(m.channel, "__:"...), subject...), append(m.payload, payload...)
		e.publish(m.channel, m.payload)
		m.channel, m.payload = emptied(m.channel), emptied(m.payload)
	}
	if e.config.NotifyKeyspaceEvents&config.EventKeyspace != 0 {
		send("__keyspace@", name.key, event)
	}
	if e.config.NotifyKeyspaceEvents&config.EventKeyevent != 0 {
		send("__keyevent@", event, name.key)
	}
}

func listChannels(kind topicKind) func(*Call) error {
	return func(c *Call) error {
		pattern := "*"
		switch {
		case len(c.Args) > 3:
			return errSubcommandSyntax(c)
		case len(c.Args) == 3:
			pattern = string(c.Args[2])
		}
		mark, n := c.Out.Mark(), 0
		for _, t := range c.engine.topics[kind].all {
			if glob.Match(pattern, t.name) {
				c.Out.BulkString(t.name)
				n++
			}
		}
		c.Out.InsertArray(mark, n)
		return nil
	}
}

func countSubscribers(kind topicKind) func(*Call) error {
	return func(c *Call) error {
		c.Out.Array(2 * len(c.Args[2:]))
		for _, name := range c.Args[2:] {
			n := 0
			if t := c.engine.topics[kind].byName[string(name)]; t != nil {
				n = len(t.followers)
			}
			c.Out.Bulk(name)
			c.Out.Int(n)
		}
		return nil
	}
}

func countPatterns(c *Call) error {
	c.Out.Int(len(c.engine.topics[patternTopic].all))
	return nil
}
