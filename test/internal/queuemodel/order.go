package queuemodel

import (
	"fmt"

	"github.com/millrace/millrace/test/internal/wire"
)

const ratePeriod = 300

// customerOf gives most jobs one of a few keys, and the others none.
func customerOf(job string) (customer string, has bool) {
	return fmt.Sprint("c", len(job)%5), len(job)%5 > 0
}

func fieldsOf(job string) []any {
	if customer, has := customerOf(job); has {
		return []any{"job", job, "customer", customer}
	}
	return []any{"job", job}
}

// formatFields is how wire.Format shows a job's fields, without the brackets.
func formatFields(job string) string {
	if customer, has := customerOf(job); has {
		return fmt.Sprintf(`"job", %q, "customer", %q`, job, customer)
	}
	return fmt.Sprintf(`"job", %q`, job)
}

// unread returns the entries that the group may deliver next, oldest first, and
// how many others have to wait for their keys.
func (m *model) unread(g *group) (ready []string, waiting int) {
	inFlight := map[string]int{}
	for id := range g.pending {
		customer, _ := customerOf(m.jobs[id])
		inFlight[customer]++
	}
	for _, id := range m.entries {
		switch customer, has := customerOf(m.jobs[id]); {
		case g.taken[id]:
		case g.perKey > 0 && has && inFlight[customer] >= g.perKey:
			waiting++
		default:
			ready = append(ready, id)
			inFlight[customer]++
		}
	}
	return ready, waiting
}

// allowance returns how many deliveries RATE leaves now.
func (m *model) allowance(g *group) int {
	if g.rate == 0 {
		return len(m.entries) + 1
	}
	left := g.rate
	for _, at := range g.deliveredAt {
		if m.now()-at < ratePeriod {
			left--
		}
	}
	return left
}

func (m *model) countDelivery(g *group) {
	g.deliveredAt = append(g.deliveredAt, m.now())
	g.totals["delivered"]++
}

// reorder changes PERKEY, or turns ORDERBY off and on, with entries pending and waiting.
func (m *model) reorder(g *group) {
	if m.random.IntN(2) == 0 {
		m.do("XGROUP", "CONFIG", key, g.name, "ORDERBY", 0)
	}
	g.perKey = 1 + m.random.IntN(2)
	m.do("XGROUP", "CONFIG", key, g.name, "ORDERBY", "customer", "PERKEY", g.perKey)
	if m.random.IntN(3) == 0 {
		m.breakSubject()
	}
}

// settleOrder waits until the server has sorted every entry as the model does.
func (m *model) settleOrder(g *group) {
	ready, waiting := m.unread(g)
	m.await("unsorted and waiting entries of "+g.name, func() (any, any) {
		return []int{m.totalOf(g, "unsorted"), m.totalOf(g, "waiting")}, []int{0, waiting}
	})
	for _, info := range m.do("XINFO", "GROUPS", key).Elements {
		if wire.Field(info, "name").Text == g.name {
			m.expect("lag of "+g.name, wire.Field(info, "lag").Text, len(ready)+waiting)
		}
	}
}
