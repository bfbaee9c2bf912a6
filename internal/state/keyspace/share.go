package keyspace

import (
	"iter"

	"github.com/millrace/millrace/internal/redis/hashslot"
	"github.com/millrace/millrace/internal/state/checkpoint"
	"github.com/millrace/millrace/internal/state/codec"
)

// After a split, a keyspace still holds keys of slots that are no longer its own. No command
// or effect concerns such a foreign key again, so each member drops them at its own pace,
// without the log. Until then they are hidden from whatever walks the keys.

// shareEntry holds the Share in the catalog. It reaches the store no later than the first such deletion.
const shareEntry = "share"

// ShardableEntry in the catalog marks data that was imported for a sharded cluster, and which a start may therefore divide.
const ShardableEntry = "shardable"

// narrowingStep is how many keys one call of DropForeign looks at.
const narrowingStep = 1024

// A Share is the part of a sharded cluster's data that a keyspace holds.
type Share struct {
	Shard int
	Epoch int // of the split that made it so; 0 for a keyspace that is no part of such a cluster
	Slots hashslot.Range
}

// narrowing is the part of a Keyspace that knows its Share.
type narrowing struct {
	share      Share
	hasForeign bool
	cursor     uint64 // of the scan for them
}

func (s Share) encode() []byte {
	return new(codec.Writer).Int(int64(s.Shard)).Size(s.Epoch).Size(s.Slots.First).Size(s.Slots.End).Buf
}

func decodeShare(r *codec.Reader) Share {
	return Share{int(r.Int()), r.Size(), hashslot.Range{First: r.Size(), End: r.SizeUpTo(hashslot.Count)}}
}

// Share returns the keyspace's share.
func (k *Keyspace) Share() Share { return k.share }

// Sharded reports whether the keyspace is part of a sharded cluster.
func (k *Keyspace) Sharded() bool { return k.share.Epoch > 0 }

// Narrow gives up the slots outside share. It has no effect: each member does it for itself.
func (k *Keyspace) Narrow(share Share) {
	k.narrowing = narrowing{share: share, hasForeign: true}
	k.putCatalog(shareEntry, share.encode())
	k.saver.dirty = true
}

// NarrowStore has a batch give a copy of a store another share, and replace the rest of its catalog.
func NarrowStore(batch checkpoint.Batch, share Share, catalog map[string][]byte) {
	batch.DeleteRange([]byte{recordCatalog}, []byte{recordCatalog + 1})
	for name, value := range catalog {
		batch.Put(append([]byte{recordCatalog}, name...), value)
	}
	batch.Put(append([]byte{recordCatalog}, shareEntry...), share.encode())
}

// Narrowing reports whether there may be foreign keys.
func (k *Keyspace) Narrowing() bool { return k.hasForeign }

func (k *Keyspace) isForeign(key string) bool {
	return k.hasForeign && !k.share.Slots.Has(hashslot.OfString(key))
}

// DropForeign drops some foreign keys. No Object may be in use.
func (k *Keyspace) DropForeign() {
	db := k.DB(0) // A sharded cluster has no other.
	k.cursor = db.keys.ScanIndexes(k.cursor, narrowingStep, func(i int) {
		if key, _ := db.keys.At(i); k.isForeign(key) {
			db.find(i).abandon()
		}
	})
	k.hasForeign = k.cursor != 0
}

// abandon is Delete without an effect.
func (o *Object) abandon() {
	o.change()
	o.db.keyspace.saver.dirty = true
	o.db.remove(o)
	o.discard()
}

// KeysIn yields the names in a slot. It looks at every key.
func (db *DB) KeysIn(slot int) iter.Seq[string] {
	return func(yield func(string) bool) {
		for key := range db.keys.All() {
			if hashslot.OfString(key) == slot && !db.keyspace.isForeign(key) && !yield(key) {
				return
			}
		}
	}
}
