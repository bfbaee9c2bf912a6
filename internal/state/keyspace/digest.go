package keyspace

import (
	"crypto/sha256"

	"github.com/millrace/millrace/internal/state/codec"
	"github.com/millrace/millrace/internal/state/stream"
)

// A digester hashes a set of items, in any order. Write an item, then call item;
// the items of a sequence include their places in it.
type digester struct {
	codec.Writer
	owner int // the length of the prefix that ties each item to its key
	sum   [sha256.Size]byte
}

func (d *digester) item() {
	for i, b := range sha256.Sum256(d.Buf) {
		d.sum[i] ^= b
	}
	d.Buf = d.Buf[:d.owner]
}

// Digest returns a hash of everything durable that a client can see or a later
// effect can depend on. Keyspaces that applied the same effects have the same digest.
func (k *Keyspace) Digest() ([sha256.Size]byte, error) {
	var d digester
	d.Size(int(k.format))
	d.item()
	for name, value := range k.catalog {
		d.Text(name).Bytes(value)
		d.item()
	}
	err := stream.Guard(func() {
		for _, db := range k.dbs {
			for i := range db.Len() {
				o := db.view(i).borrow()
				d.Buf = d.Buf[:0]
				d.owner = len(d.Size(db.index).Text(o.key).Byte(byte(o.kind)).Int(o.expireAt).Buf)
				d.Text(o.Encoding())
				d.item()
				behaviors[o.kind].digest(o, &d)
			}
		}
	})
	return d.sum, err
}
