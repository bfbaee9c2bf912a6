package stream

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
)

type modelPending struct {
	owner     string
	at, count int64
	order     int
}

// groupModel is the plain map that a group must act like.
type groupModel struct {
	*world
	pending map[ID]modelPending
	now     int64
	order   int
}

func (m *groupModel) group() GroupEditor { return m.subjects[0].Edit(m.subjects[0].Group([]byte("g"))) }

// someIDs returns neighbours, as deliveries and acknowledgements mostly are, or strays.
func (m *groupModel) someIDs() (ids []ID) {
	first, stride := m.random.Uint64N(3000), 1+m.random.Uint64N(2)*m.random.Uint64N(500)
	for i := range m.random.Uint64N(1 + m.random.Uint64N(400)) {
		ids = append(ids, ID{1 + (first+i*stride)%3000, 0})
	}
	return ids
}

func (m *groupModel) assign(name string) {
	g := m.group()
	owner, at := g.Consumer([]byte(name)), m.now
	if name == "" {
		at = 0
	} else if owner == nil {
		owner = g.CreateConsumer([]byte(name), m.now)
	}
	var deliveries []Delivery
	for _, id := range m.someIDs() {
		count := []int64{1, 2, math.MaxUint32, math.MaxInt64}[m.random.IntN(4)]
		deliveries = append(deliveries, Delivery{id, count})
		m.order++
		m.pending[id] = modelPending{name, at, count, m.order}
	}
	g.Assign(owner, at, deliveries)
}

func (m *groupModel) step() {
	g, s, name := m.group(), m.subjects[0], fmt.Sprint("c", m.random.IntN(70))
	m.now += m.random.Int64N(2)
	switch roll := m.random.IntN(100); {
	case roll < 35:
		m.assign(name)
	case roll < 40:
		m.assign("")
	case roll < 80:
		ids, before := m.someIDs(), len(m.pending)
		for _, id := range ids {
			delete(m.pending, id)
		}
		if got := g.Settle(ids, Acknowledged); got != before-len(m.pending) {
			m.t.Fatalf("%d acknowledged, want %d", got, before-len(m.pending))
		}
	case roll < 88 && g.Consumer([]byte(name)) != nil:
		g.DeleteConsumer(g.Consumer([]byte(name)))
		maps.DeleteFunc(m.pending, func(_ ID, p modelPending) bool { return p.owner == name })
	case roll < 95:
		m.cut()
	case roll < 99:
		before := s.Memory()
		m.restart()
		if s.Memory() != before {
			m.t.Fatalf("memory was counted as %d, and is %d", before, s.Memory())
		}
	default:
		m.subjects[0] = &subject{Editor: s.Clone(s.volume + 1)}
	}
}

func (m *groupModel) expect(what string, got []Pending, want []ID) {
	same := slices.EqualFunc(got, want, func(p Pending, id ID) bool {
		owner, model := "", m.pending[id]
		if p.Owner != nil {
			owner = p.Owner.Name()
		}
		return p.ID == id && owner == model.owner && p.DeliveredAt == model.at && p.Count == model.count
	})
	if !same {
		m.t.Fatalf("%s:\n%v, want\n%v", what, got, want)
	}
}

func (m *groupModel) check() {
	g, ids := m.group(), slices.SortedFunc(maps.Keys(m.pending), ID.Compare)
	m.expect("by ID", slices.Collect(g.PendingFrom(ID{}, nil)), ids)
	owned := 0
	for _, c := range g.Consumers() {
		own := slices.DeleteFunc(slices.Clone(ids), func(id ID) bool { return m.pending[id].owner != c.Name() })
		m.expect(c.Name(), slices.Collect(g.PendingFrom(ID{}, c)), own)
		owned += c.Pending()
	}
	if owned+g.ReleasedCount() != len(ids) || g.PendingCount() != len(ids) {
		m.t.Fatalf("%d owned and %d released of %d, want %d", owned, g.ReleasedCount(), g.PendingCount(), len(ids))
	}
	slices.SortFunc(ids, func(a, b ID) int {
		return cmp.Or(cmp.Compare(m.pending[a].at, m.pending[b].at), cmp.Compare(m.pending[a].order, m.pending[b].order))
	})
	m.expect("by age", slices.Collect(g.PendingByAge(&AgeQueue{})), ids)
	m.checkDue(ids)
}

// checkDue takes the pending IDs by age. Under its policy a first delivery may
// take 5 ms and a second 15, and a third is the last.
func (m *groupModel) checkDue(ids []ID) {
	g := m.group()
	if g.Enforcement() == nil {
		g.SetPolicy(Policy{AckWait: 5, BackoffFactor: 3, BackoffMax: 20, MaxDeliver: 3, DeadLetter: "dead"})
	}
	dueAt := func(id ID) int64 {
		p := m.pending[id]
		if p.owner == "" {
			return 0
		}
		return p.at + []int64{5, 15, 20}[min(p.count, 3)-1]
	}
	for _, order := range []Order{ForRedelivery, ForDeadLetter} {
		first, want := int64(Never), map[ID]bool{}
		for _, id := range ids {
			if (m.pending[id].count >= 3) == (order == ForDeadLetter) {
				first = min(first, dueAt(id))
				if dueAt(id) <= m.now {
					want[id] = true
				}
			}
		}
		if next := g.NextDue(order, m.now); next > first || (next <= m.now) != (first <= m.now) {
			m.t.Fatalf("at %d the next is said to be due at %d, and is at %d", m.now, next, first)
		}
		got, previous := map[ID]bool{}, int64(0)
		for p := range g.Due(order, m.now, &AgeQueue{}) {
			if dueAt(p.ID) < previous {
				m.t.Fatalf("%v is out of order", p.ID)
			}
			got[p.ID], previous = true, dueAt(p.ID)
		}
		if !maps.Equal(got, want) {
			m.t.Fatalf("%d entries are due in order %d, want %d", len(got), order, len(want))
		}
	}
}

func TestAGroupActsLikeAMap(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := &groupModel{world: newWorld(t, seed, 0, 100), pending: map[ID]modelPending{}, now: 1000}
			m.subjects[0].CreateGroup([]byte("g"), ID{})
			for i := range 600 {
				m.step()
				if i%40 == 0 {
					m.check()
				}
			}
			m.group().Destroy()
			m.cut()
			if len(m.subjects[0].saved.Parts) > 0 {
				t.Errorf("%d parts outlive their group", len(m.subjects[0].saved.Parts))
			}
		})
	}
}
