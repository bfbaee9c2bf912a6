package keyspace

import (
	"github.com/millrace/millrace/internal/state/codec"
	"github.com/millrace/millrace/internal/state/stream"
)

// A Group is a consumer group of a Stream.
type Group struct {
	*stream.Group
	object *Object
}

// Exists reports whether a lookup found the group.
func (g Group) Exists() bool { return g.Group != nil }

// Group looks up a group. The stream need not exist.
func (s Stream) Group(name []byte) Group {
	if !s.Exists() {
		return Group{}
	}
	return Group{s.Stream.Group(name), s.Object}
}

// GroupAt returns the i-th of Groups.
func (s Stream) GroupAt(i int) Group { return Group{s.Groups()[i], s.Object} }

// CreateGroup adds a group under an unused name.
func (s Stream) CreateGroup(name []byte, lastID stream.ID) Group {
	lastID.Encode(s.record(opGroupCreate).Bytes(name), stream.ID{})
	return Group{s.edit().CreateGroup(name, lastID), s.Object}
}

func (g Group) edit() stream.GroupEditor { return editorOf[stream.Editor](g.object).Edit(g.Group) }

func (g Group) record(op byte) *codec.Writer {
	g.object.review()
	return g.object.record(op).Text(g.Name())
}

// Destroy removes the group.
func (g Group) Destroy() {
	g.record(opGroupDestroy)
	g.edit().Destroy()
}

// SetLastID moves the cursor. No entry waits afterwards.
func (g Group) SetLastID(id stream.ID) {
	id.Encode(g.record(opGroupSetLastID), g.LastID())
	g.edit().SetLastID(id)
}

// CreateConsumer adds a consumer under an unused name.
func (g Group) CreateConsumer(name []byte, now int64) *stream.Consumer {
	g.record(opGroupCreateConsumer).Bytes(name).Int(now)
	return g.edit().CreateConsumer(name, now)
}

// DeleteConsumer removes c and its pending entries.
func (g Group) DeleteConsumer(c *stream.Consumer) {
	g.record(opGroupDeleteConsumer).Text(c.Name())
	g.edit().DeleteConsumer(c)
}

// Activate notes that c has read or claimed something.
func (g Group) Activate(c *stream.Consumer, now int64) {
	g.record(opGroupActivate).Text(c.Name()).Int(now)
	g.edit().Activate(c, now)
}

// Assign makes entries pending for owner, or with a nil owner releases them.
func (g Group) Assign(owner *stream.Consumer, at int64, deliveries []stream.Delivery) {
	if len(deliveries) == 0 {
		return
	}
	w := g.record(opGroupAssign).Bool(owner != nil)
	if owner != nil {
		w.Text(owner.Name()).Int(at)
	}
	encodeDeliveries(w, deliveries)
	g.edit().Assign(owner, at, deliveries)
}

func encodeDeliveries(w *codec.Writer, deliveries []stream.Delivery) {
	w.Size(len(deliveries))
	var previous stream.ID
	for _, d := range deliveries {
		d.ID.Encode(w, previous)
		w.Int(d.Count)
		previous = d.ID
	}
}

// Acknowledge removes entries from the pending list, and returns how many were
// on it. If none was, there is no effect.
func (g Group) Acknowledge(ids []stream.ID) int { return g.Settle(ids, stream.Acknowledged) }

// Settle is like Acknowledge, but adds the entries to the given counter.
func (g Group) Settle(ids []stream.ID, as stream.Counter) int {
	for ; len(ids) > 0; ids = ids[1:] {
		if _, pending := g.FindPending(ids[0]); pending {
			break
		}
	}
	if len(ids) == 0 {
		return 0
	}
	var w *codec.Writer
	if as == stream.Acknowledged {
		w = g.record(opGroupAcknowledge)
	} else {
		w = g.record(opGroupSettle).Byte(byte(as))
	}
	encodeIDs(w, ids)
	return g.edit().Settle(ids, as)
}

func encodeIDs(w *codec.Writer, ids []stream.ID) {
	w.Size(len(ids))
	var previous stream.ID
	for _, id := range ids {
		id.Encode(w, previous)
		previous = id
	}
}

// decodeIDs returns memory that its next call reuses.
func (k *Keyspace) decodeIDs(r *codec.Reader) []stream.ID {
	var id stream.ID
	k.scratch.ids = k.scratch.ids[:0]
	for range r.Count() {
		id = stream.DecodeID(r, id)
		k.scratch.ids = append(k.scratch.ids, id)
	}
	return k.scratch.ids
}

// KeepCopy gives the group its own copy of a pending entry. It needs Format2.
func (g Group) KeepCopy(id stream.ID, fields stream.Fields) {
	w := g.record(opGroupKeepCopy)
	id.Encode(w, stream.ID{})
	w.Bytes(fields.Names).Bytes(fields.Values)
	g.edit().KeepCopy(id, fields)
}

func (g Group) replay(op byte, r *codec.Reader) {
	switch op {
	case opGroupDestroy:
		g.Destroy()
	case opGroupSetLastID:
		g.SetLastID(stream.DecodeID(r, g.LastID()))
	case opGroupCreateConsumer:
		g.CreateConsumer(r.Bytes(), r.Int())
	case opGroupDeleteConsumer:
		if c := g.decodeConsumer(r); c != nil {
			g.DeleteConsumer(c)
		}
	case opGroupActivate:
		if c := g.decodeConsumer(r); c != nil {
			g.Activate(c, r.Int())
		}
	case opGroupAssign:
		g.replayAssign(r)
	case opGroupAcknowledge:
		g.Acknowledge(g.object.db.keyspace.decodeIDs(r))
	case opGroupSettle:
		counter := decodeCounter(r)
		g.Settle(g.object.db.keyspace.decodeIDs(r), counter)
	case opGroupRequeue:
		g.Requeue(g.decodeDeliveries(r))
	case opGroupTally:
		g.Tally(decodeCounter(r), r.Size())
	case opGroupSetPolicy:
		g.SetPolicy(stream.DecodePolicy(r))
	case opGroupSetFlowPolicy:
		policy := stream.DecodePolicy(r)
		policy.Flow = stream.DecodeFlow(r)
		g.SetPolicy(policy)
	case opGroupKeepCopy:
		g.KeepCopy(stream.DecodeID(r, stream.ID{}), stream.Fields{Names: r.Bytes(), Values: r.Bytes()})
	default:
		g.replayOrder(op, r)
	}
}

func (g Group) decodeConsumer(r *codec.Reader) *stream.Consumer {
	c := g.Consumer(r.Bytes())
	r.Require(c != nil)
	return c
}

func (g Group) replayAssign(r *codec.Reader) {
	var (
		owner *stream.Consumer
		at    int64
	)
	if r.Bool() {
		owner, at = g.decodeConsumer(r), r.Int()
	}
	g.Assign(owner, at, g.decodeDeliveries(r))
}

func (g Group) decodeDeliveries(r *codec.Reader) []stream.Delivery {
	var id stream.ID
	scratch := &g.object.db.keyspace.scratch
	scratch.deliveries = scratch.deliveries[:0]
	for range r.Count() {
		id = stream.DecodeID(r, id)
		scratch.deliveries = append(scratch.deliveries, stream.Delivery{ID: id, Count: r.Int()})
	}
	return scratch.deliveries
}

func digestGroup(g *stream.Group, d *digester) {
	g.Policy().Encode(d.Byte('g').Text(g.Name()).Text(g.LastID().String()))
	g.Totals().Encode(&d.Writer)
	d.item()
	for _, c := range g.Consumers() {
		d.Byte('c').Text(g.Name()).Text(c.Name()).Int(c.ActiveAt())
		d.item()
	}
	for id, fields := range g.Copies().All() {
		d.Byte('k').Text(g.Name()).Text(id.String()).Bytes(fields.Names).Bytes(fields.Values)
		d.item()
	}
	for record := range g.DescribeFlow() {
		d.Byte('f').Text(g.Name()).Bytes(record)
		d.item()
	}
	age := 0
	for p := range g.PendingByAge(new(stream.AgeQueue)) {
		d.Byte('p').Text(g.Name()).Text(p.ID.String()).Int(p.DeliveredAt).Int(p.Count)
		if p.Owner != nil {
			d.Text(p.Owner.Name())
		} else {
			d.Size(age).Bool(g.IsRequeued(p.ID))
		}
		d.item()
		age++
	}
}
