package keyspace

import (
	"slices"

	"github.com/millrace/millrace/internal/redis/hashslot"
)

// DeadLetterKey returns where the dead letters of a policy's key go. In a sharded
// cluster that is in the stream's own slot, whatever a policy from elsewhere says.
func (s Stream) DeadLetterKey(key string) string { return s.db.keyspace.DeadLetterKey(s.key, key) }

// DeadLetterKey is Stream.DeadLetterKey for a stream that is about to get the name source.
func (k *Keyspace) DeadLetterKey(source, key string) string {
	if key == "" || !k.Sharded() {
		return key
	}
	return hashslot.Beside(source, key)
}

// ShardedDeadLetterKeys returns the names that each dead-letter key would have beside its sources.
func (db *DB) ShardedDeadLetterKeys() map[string][]string {
	names := map[string][]string{}
	for o := range db.All() {
		if o.Kind() != KindStream {
			continue
		}
		for _, g := range o.AsStream().Groups() {
			key := g.Policy().DeadLetter
			if next := hashslot.Beside(o.Key(), key); key != "" && !slices.Contains(names[key], next) {
				names[key] = append(names[key], next)
			}
		}
	}
	return names
}
