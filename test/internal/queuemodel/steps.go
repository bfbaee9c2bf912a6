package queuemodel

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/test/internal/wire"
)

func (m *model) step() {
	g := m.groups[m.random.IntN(len(m.groups))]
	switch roll := m.random.IntN(100); {
	case roll < 12:
		for range 1 + m.random.IntN(6) {
			job := m.newJob()
			m.added(m.do(append([]any{"XADD", key, "*"}, fieldsOf(job)...)...).Text, job)
		}
	case roll < 20:
		m.schedule()
	case roll < 23:
		m.reread(g, fmt.Sprint("worker", m.random.IntN(4)), 1+m.random.IntN(4))
	case roll < 25:
		m.claim(g, fmt.Sprint("worker", m.random.IntN(4)))
	case roll < 45:
		m.read(g, fmt.Sprint("worker", m.random.IntN(4)), 1+m.random.IntN(12))
	case roll < 58:
		m.acknowledge(g, m.somePending(g, 8))
	case roll < 66:
		m.release(g)
	case roll < 70:
		m.extend(g)
	case roll < 74:
		m.redrive(g)
	case roll < 77 && g.perKey > 0:
		m.reorder(g)
	case roll < 96:
		m.pass()
	case roll < 98:
		m.pass()
		m.breakSubject() // with the work that has just fallen due under way
	default:
		m.acknowledgeAndBreak(g)
	}
}

// newJob is large enough for blocks to leave a small cache.
func (m *model) newJob() string {
	m.serial++
	return fmt.Sprint(m.serial, strings.Repeat(".", m.random.IntN(300)))
}

func (m *model) added(id, job string) { m.entries, m.jobs[id] = append(m.entries, id), job }

func (m *model) schedule() {
	if n := len(m.scheduled); n > 0 && m.random.IntN(4) == 0 {
		i := m.random.IntN(n)
		m.expect("XUNSCHEDULE", m.do("XUNSCHEDULE", key, m.scheduled[i].token).Text, 1)
		m.scheduled = slices.Delete(m.scheduled, i, i+1)
		return
	}
	for range 1 + m.random.IntN(4) {
		job, delay := m.newJob(), m.random.Int64N(20)*50
		m.scheduled = append(m.scheduled, scheduled{m.do(append([]any{"XSCHEDULE", key, "IN", delay}, fieldsOf(job)...)...).Text, job, m.now() + delay})
	}
}

// pass often stops a millisecond short of a due time, or exactly on one.
func (m *model) pass() {
	m.subject.Pass(time.Duration([]int{1, 1, 49, 50, 99, 100, 199, 349, 450}[m.random.IntN(9)]) * time.Millisecond)
}

func (m *model) breakSubject() {
	now := m.now()
	m.subject.Break()
	for _, g := range m.groups {
		for _, c := range g.consumers {
			c.mayBeGone, c.heardAt = now-c.heardAt >= consumerTTL, m.now()
		}
	}
}

// acknowledgeAndBreak does not wait for the reply, so either outcome is right.
func (m *model) acknowledgeAndBreak(g *group) {
	ids := m.somePending(g, 8)
	if err := m.subject.Conn().Send(append([]string{"XACK", key, g.name, "0-1"}, ids...)...); err != nil {
		m.t.Fatal(err)
	}
	m.breakSubject()
	if m.totalOf(g, "acknowledged") > g.totals["acknowledged"] {
		for _, id := range ids {
			g.end(id, "acknowledged")
		}
	}
}

func (m *model) somePending(g *group, most int) []string {
	ids := slices.Sorted(maps.Keys(g.pending))
	m.random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	return ids[:min(len(ids), 1+m.random.IntN(most))]
}

func (m *model) hear(g *group, name string) {
	if name != "" {
		g.consumers[name] = &consumer{heardAt: m.now()}
	}
}

func (m *model) read(g *group, name string, count int) {
	due := map[string]bool{}
	for id, d := range g.pending {
		if g.isDue(d, m.now()) {
			due[id] = true
		}
	}
	ready, _ := m.unread(g)
	allowed := min(count, m.allowance(g))
	again := min(allowed, len(due))
	fresh := min(allowed-again, len(ready), int(g.maxPending)-min(len(g.pending), int(g.maxPending)))
	reply := m.do("XREADGROUP", "GROUP", g.name, name, "COUNT", count, "STREAMS", key, ">")
	m.hear(g, name)
	if reply.Null {
		m.expect("entries that an empty read left", again+fresh, 0)
		return
	}
	entries := reply.Elements[0].Elements[1].Elements
	m.expect("entries in a read", len(entries), again+fresh)
	for i, entry := range entries {
		id := entry.Elements[0].Text
		if i < again {
			m.expect(id+" is due", due[id], true)
			delete(due, id)
		} else {
			m.expect("new entry", id, ready[i-again])
			g.taken[id], g.pending[id] = true, &delivery{}
		}
		m.expect("fields of "+id, wire.Format(entry.Elements[1]), "["+formatFields(m.jobs[id])+"]")
		*g.pending[id] = delivery{name, m.now(), g.pending[id].count + 1}
		m.countDelivery(g)
	}
}

// reread is a worker that starts again, and asks for its history.
func (m *model) reread(g *group, name string, count int) {
	allowed := min(count, m.allowance(g))
	if allowed == 0 {
		return // the read would be refused
	}
	var want []string
	for _, id := range m.entries {
		if d := g.pending[id]; d != nil && d.owner == name && len(want) < allowed && m.handOut(g, id, name) {
			want = append(want, id)
		}
	}
	reply := m.do("XREADGROUP", "GROUP", g.name, name, "COUNT", count, "STREAMS", key, 0)
	m.hear(g, name)
	m.expect("history of "+name, idsOf(reply.Elements[0].Elements[1]), want)
}

func (m *model) claim(g *group, name string) {
	for _, id := range m.somePending(g, 3) {
		var want []string
		if (m.allowance(g) > 0 || g.pending[id].count >= g.maxDeliver) && m.handOut(g, id, name) {
			want = append(want, id)
		}
		m.expect("claim of "+id, idsOf(m.do("XCLAIM", key, g.name, name, 0, id)), want)
		m.hear(g, name)
	}
}

// handOut delivers a pending entry again, or buries it if it has no delivery left.
func (m *model) handOut(g *group, id, name string) (delivered bool) {
	d := g.pending[id]
	if d.count >= g.maxDeliver {
		g.bury(id)
		return false
	}
	*d = delivery{name, m.now(), d.count + 1}
	m.countDelivery(g)
	return true
}

func idsOf(entries resp.Reply) (ids []string) {
	for _, entry := range entries.Elements {
		ids = append(ids, entry.Elements[0].Text)
	}
	return ids
}

func (m *model) acknowledge(g *group, ids []string) {
	for _, id := range ids {
		m.expect("XACK "+id, m.do("XACK", key, g.name, id).Text, 1)
		m.hear(g, g.pending[id].owner)
		g.end(id, "acknowledged")
	}
}

func (m *model) release(g *group) {
	for _, id := range m.somePending(g, 2) {
		d, mode := g.pending[id], []string{"SILENT", "FAIL", "FATAL"}[m.random.IntN(3)]
		m.expect("XNACK "+id, m.do("XNACK", key, g.name, mode, "IDS", 1, id).Text, 1)
		m.hear(g, d.owner)
		d.owner = ""
		switch mode {
		case "SILENT":
			d.count = max(d.count-1, 0)
		case "FATAL":
			g.bury(id)
		}
	}
}

func (g *group) bury(id string) {
	g.dead[id] = g.pending[id].count
	g.end(id, "dead-lettered")
}

func (m *model) extend(g *group) {
	for _, id := range m.somePending(g, 3) {
		if d := g.pending[id]; d.owner != "" {
			m.do("XCLAIM", key, g.name, d.owner, 0, id, "JUSTID")
			m.hear(g, d.owner)
			d.at = m.now()
		}
	}
}

func (m *model) redrive(g *group) {
	if ready, _ := m.unread(g); g.perKey > 0 && len(ready) > 0 {
		return // whether those stay ready depends on how far the server has looked ahead
	}
	oldest := m.do("XRANGE", g.deadKey(), "-", "+", "COUNT", 1).Elements
	m.expect("XREDRIVE", m.do("XREDRIVE", g.deadKey(), "COUNT", 1).Text, len(oldest))
	if len(oldest) == 0 {
		return
	}
	id := wire.Field(oldest[0].Elements[1], "millrace-id").Text
	delete(g.dead, id)
	g.totals["redriven"]++
	g.pending[id] = &delivery{}
	g.ends[id]--
}
