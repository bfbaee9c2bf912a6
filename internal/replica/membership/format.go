package membership

import (
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/replica/consensus"
	"github.com/millrace/millrace/internal/replica/durable"
	"github.com/millrace/millrace/internal/state/keyspace"
)

// noteFormat remembers a server that has said that it can apply the newest format.
// That stays true of its ID, since no earlier build opens its data folder.
func (g *Manager) noteFormat(id uint64, format int) {
	if format >= durable.FormatVersion && g.state.Keyspace().Format() < keyspace.NewestFormat {
		g.upgraded[id] = true
	}
}

// upgradeFormat has the leader turn the newest format on, once every member can apply it.
func (g *Manager) upgradeFormat() {
	data, node := g.state.Keyspace(), g.state.Node()
	if data.Format() == keyspace.NewestFormat || g.midScript() || !node.CanChange() {
		return
	}
	isOlder := func(m consensus.Member) bool { return m.ID != node.ID() && !g.upgraded[m.ID] }
	if !slices.ContainsFunc(node.Members().Members, isOlder) {
		g.log.Info("every member can apply the newest data format, so it is turned on", "format", keyspace.NewestFormat)
		data.Upgrade()
		g.loop.Wake()
	}
}

// checkFormat refuses a server that could not apply the log.
func (g *Manager) checkFormat(format int) error {
	if inForce := g.state.Keyspace().Format(); keyspace.Format(max(format, 1)) < inForce {
		return fmt.Errorf("the data has format %d, which needs a newer Millrace", inForce)
	}
	return nil
}
