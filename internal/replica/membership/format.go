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
func (m *Manager) noteFormat(id uint64, format int) {
	if format >= durable.FormatVersion && m.state.Keyspace().Format() < keyspace.NewestFormat {
		m.upgraded[id] = true
	}
}

// upgradeFormat has the leader turn the newest format on, once every member can apply it.
func (m *Manager) upgradeFormat() {
	data, node := m.state.Keyspace(), m.state.Node()
	if data.Format() == keyspace.NewestFormat || m.midScript() || !node.CanChange() {
		return
	}
	isOlder := func(member consensus.Member) bool { return member.ID != node.ID() && !m.upgraded[member.ID] }
	if !slices.ContainsFunc(node.Members().Members, isOlder) {
		m.log.Info("every member can apply the newest data format, so it is turned on", "format", keyspace.NewestFormat)
		data.Upgrade()
		m.loop.Wake()
	}
}

// checkFormat refuses a server that could not apply the log.
func (m *Manager) checkFormat(format int) error {
	if inForce := m.state.Keyspace().Format(); keyspace.Format(max(format, 1)) < inForce {
		return fmt.Errorf("the data has format %d, which needs a newer Millrace", inForce)
	}
	return nil
}
