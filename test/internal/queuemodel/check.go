package queuemodel

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/millrace/millrace/test/internal/wire"
)

// settle does in the model what is due, waits for the server to have done the
// same, and compares the two.
func (m *model) settle() {
	slices.SortStableFunc(m.scheduled, func(a, b scheduled) int { return cmp.Compare(a.due, b.due) })
	var due []string
	for ; len(m.scheduled) > 0 && m.scheduled[0].due <= m.now(); m.scheduled = m.scheduled[1:] {
		due = append(due, m.scheduled[0].job)
	}
	m.awaitAdded(due)
	m.expect("scheduled entries", m.do("XSCHEDULED", key, "COUNT", 0).Elements[0].Text, len(m.scheduled))
	for _, g := range m.groups {
		m.settleConsumers(g)
		for id, d := range g.pending {
			if d.count >= g.maxDeliver && g.isDue(d, m.now()) {
				g.bury(id)
			}
		}
		m.await("pending entries of "+g.name, func() (any, any) { return m.pendingOf(g) })
		m.settleOrder(g)
		m.expect("dead letters of "+g.name, m.do("XLEN", g.deadKey()).Text, len(g.dead))
		if m.random.IntN(20) == 0 {
			m.checkDeadLetters(g)
		}
		policy := m.do("XGROUP", "CONFIG", key, g.name)
		for _, counter := range []string{
			"delivered", "acknowledged", "dead-lettered", "redriven", "expired-consumers", "deleted-pending", "trimmed-unread",
		} {
			m.expect(counter+" of "+g.name, wire.Field(policy, counter).Text, g.totals[counter])
		}
	}
}

// awaitAdded checks that the server adds these jobs by itself, and no others.
func (m *model) awaitAdded(jobs []string) {
	after := "-"
	if n := len(m.entries); n > 0 {
		after = "(" + m.entries[n-1]
	}
	var ids []string
	m.await("entries that the server added", func() (any, any) {
		var got []string
		ids = nil
		for _, entry := range m.do("XRANGE", key, after, "+").Elements {
			ids, got = append(ids, entry.Elements[0].Text), append(got, entry.Elements[1].Elements[1].Text)
		}
		return got, jobs
	})
	for i, id := range ids {
		m.added(id, jobs[i])
	}
}

func (m *model) settleConsumers(g *group) {
	var present, wanted []string
	m.await("consumers of "+g.name, func() (any, any) {
		present, wanted = nil, nil
		for _, info := range m.do("XINFO", "CONSUMERS", key, g.name).Elements {
			present = append(present, wire.Field(info, "name").Text)
		}
		for _, name := range slices.Sorted(maps.Keys(g.consumers)) {
			if c := g.consumers[name]; m.now()-c.heardAt < consumerTTL && (!c.mayBeGone || slices.Contains(present, name)) {
				wanted = append(wanted, name)
			}
		}
		return present, wanted
	})
	for name, c := range g.consumers {
		c.mayBeGone = false
		if !slices.Contains(present, name) {
			delete(g.consumers, name)
			g.totals["expired-consumers"]++
		}
	}
	for _, d := range g.pending {
		if g.consumers[d.owner] == nil {
			d.owner = ""
		}
	}
}

func (m *model) pendingOf(g *group) (got, want map[string]delivery) {
	got, want = map[string]delivery{}, map[string]delivery{}
	for _, row := range m.do("XPENDING", key, g.name, "-", "+", len(m.entries)).Elements {
		d := delivery{owner: row.Elements[1].Text, count: number(row.Elements[3])}
		if d.owner != "" {
			d.at = m.now() - number(row.Elements[2])
		}
		got[row.Elements[0].Text] = d
	}
	for id, d := range g.pending {
		if d.owner == "" {
			d.at = 0
		}
		want[id] = *d
	}
	return got, want
}

func (m *model) checkDeadLetters(g *group) {
	letters := m.do("XRANGE", g.deadKey(), "-", "+").Elements
	seen := map[string]bool{}
	for _, letter := range letters {
		id := wire.Field(letter.Elements[1], "millrace-id").Text
		count, expected := g.dead[id]
		m.expect(id+" is a dead letter, once", expected && !seen[id], true)
		seen[id] = true
		m.expect("dead letter", wire.Format(letter.Elements[1]), fmt.Sprintf(
			`[%s, "millrace-stream", %q, "millrace-group", %q, "millrace-id", %q, "millrace-deliveries", "%d"]`,
			formatFields(m.jobs[id]), key, g.name, id, count))
	}
}

// drain has a sound worker finish the queue, and checks how each entry ended.
func (m *model) drain() {
	m.subject.Pass(2 * time.Second)
	m.settle()
	for _, g := range m.groups {
		g.rate = 0
		m.do("XGROUP", "CONFIG", key, g.name, "RATE", 0)
		for len(g.pending) > 0 || len(g.taken) < len(m.entries) {
			m.read(g, "last", 100)
			m.acknowledge(g, slices.Sorted(maps.Keys(g.pending)))
		}
	}
	m.breakSubject()
	m.subject.Pass(time.Second)
	m.settle()
	for _, g := range m.groups {
		for _, id := range m.entries {
			m.expect("times that "+g.name+" finished "+id, g.ends[id], 1)
		}
		m.checkDeadLetters(g)
		m.t.Logf("%s, of %d entries: %v", g.name, len(m.entries), g.totals)
	}
	m.await("length after retention", func() (any, any) { return m.do("XLEN", key).Text, min(maxLen, len(m.entries)) })
}
