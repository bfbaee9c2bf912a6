package keyspace

import (
	"iter"
	"maps"
	"slices"
	"strings"
)

// The catalog is durable state that belongs to no database, such as users. Its
// names begin with their subject: "user/alice". FLUSHALL leaves it alone.

// UserEntry and a name hold that user's rules.
const UserEntry = "user/"

// SetCatalog stores a catalog entry. An empty value removes it.
func (k *Keyspace) SetCatalog(name string, value []byte) {
	k.recordForAll(opCatalog).Text(name).Bytes(value)
	k.Stats.CatalogChanges++
	k.putCatalog(name, value)
}

func (k *Keyspace) putCatalog(name string, value []byte) {
	k.saver.catalog = append(k.saver.catalog, name)
	if len(value) == 0 {
		delete(k.catalog, name)
	} else {
		k.catalog[name] = slices.Clone(value)
	}
}

// CatalogEntry returns an entry's value, or nil. The caller must not change it.
func (k *Keyspace) CatalogEntry(name string) []byte { return k.catalog[name] }

// Catalog yields, in order, the entries whose names begin with prefix.
func (k *Keyspace) Catalog(prefix string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		var names []string
		for name := range k.catalog {
			if strings.HasPrefix(name, prefix) {
				names = append(names, name)
			}
		}
		slices.Sort(names)
		for _, name := range names {
			if !yield(name, k.catalog[name]) {
				return
			}
		}
	}
}

// CopyCatalog returns a keyspace that has only the catalog as it is now. Any goroutine may read that.
func (k *Keyspace) CopyCatalog() *Keyspace {
	return &Keyspace{catalog: maps.Clone(k.catalog), format: k.format, Stats: Stats{CatalogChanges: k.Stats.CatalogChanges}}
}
