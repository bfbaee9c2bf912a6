package durable

import (
	"maps"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/internal/config"
)

func TestReopen(t *testing.T) {
	opts := Options{FS: vfs.NewMem(), Dir: "a/data", Config: config.Default()}
	for i := range 3 {
		s, err := Open(opts)
		if err != nil {
			t.Fatal(err)
		}
		if got := len(maps.Collect(s.Keyspace().Catalog(""))["x"]); got != i {
			t.Fatal(got)
		}
		s.Keyspace().SetCatalog("x", make([]byte, i+1))
		if err := s.Close(); err != nil {
			t.Fatal(err)
		}
	}
}
