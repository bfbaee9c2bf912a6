package store

import (
	"bytes"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/state/checkpoint"
	"github.com/millrace/millrace/internal/testkit/must"
)

func TestHugeEntryIsStoredInFragments(t *testing.T) {
	s := must.Get(Create(testOptions(vfs.NewMem())))
	defer func() { must.Succeed(t, s.Close()) }()
	huge, next := checkpoint.BlockKey{Volume: 1, Start: 7}, checkpoint.BlockKey{Volume: 1, Start: 8}
	want := map[checkpoint.BlockKey][]byte{huge: noise(1, config.MaxBlockSize+1), next: noise(2, 100)}
	must.Succeed(t, write(s, "1", func(b *Batch) {
		b.AppendBlock(huge, huge.Start, want[huge])
		b.AppendBlock(next, next.Start, want[next])
	}))
	for key, block := range want {
		if !bytes.Equal(must.Get(s.ReadBlock(key)), block) {
			t.Errorf("block %d has changed", key.Start)
		}
	}
	must.Succeed(t, s.scan(s.db, piecesSpan(huge), func(key, stored []byte) error {
		if len(key) != pieceKeyLen || len(stored) > fragmentBytes+1 {
			t.Errorf("a key of %d bytes holds %d", len(key), len(stored))
		}
		return nil
	}))
}
