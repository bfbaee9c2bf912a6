package keyspace

import (
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/codec"
)

// A Format numbers the effects and records that a keyspace may use. It is part
// of the replicated state, and is raised only once every member can apply the new
// effects. Until then a mutator that has a newer effect logs the older one, and a
// command that has only the newer one is refused.
type Format int

// The formats. docs/storage-format.md says what each added.
const (
	Format1 Format = 1 + iota
	Format2

	NewestFormat = Format2
)

// ErrOldFormat refuses what an older member of the cluster could not apply.
const ErrOldFormat = resp.Error("ERR this needs data format 2, which is turned on once every server of the cluster has been upgraded")

// Format returns the format in force.
func (k *Keyspace) Format() Format { return k.format }

// Upgrade turns NewestFormat on, if it is not yet.
func (k *Keyspace) Upgrade() {
	if k.format < NewestFormat {
		k.raiseFormat(NewestFormat)
	}
}

func (k *Keyspace) raiseFormat(format Format) {
	k.record(opFormat).Size(int(format))
	k.format = format
	clear(k.skips)
}

func (k *Keyspace) decodeFormat(r *codec.Reader) Format {
	format := Format(r.Size())
	r.Require(k.format <= format && format <= NewestFormat)
	return format
}
