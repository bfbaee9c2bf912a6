package command

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"hash/crc32"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/checkpoint"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/system/memory"
	"github.com/millrace/millrace/internal/testkit/checkpointtest"
	"github.com/millrace/millrace/internal/testkit/must"
)

// A memoryStore holds one checkpoint.
type memoryStore struct {
	checkpoint.Batch // a first checkpoint rewrites no block
	checkpointtest.PartFiles
	records map[string][]byte
	blocks  map[checkpoint.BlockKey][]byte
}

func newMemoryStore() *memoryStore {
	return &memoryStore{records: map[string][]byte{}, blocks: map[checkpoint.BlockKey][]byte{}}
}

func (m *memoryStore) Put(key, record []byte)                  { m.records[string(key)] = slices.Clone(record) }
func (m *memoryStore) Delete(key []byte)                       { delete(m.records, string(key)) }
func (m *memoryStore) DropBlocks(_, _, _ uint64)               {}
func (m *memoryStore) DividePieces(firstPart func([]byte) int) { m.PartFiles.DividePieces(firstPart) }
func (m *memoryStore) AppendBlock(key checkpoint.BlockKey, _ uint64, piece []byte) {
	m.blocks[key] = slices.Concat(m.blocks[key], piece)
}

// A rig is an engine's Host and Archive, with a clock and a disk that the test controls.
type rig struct {
	Host   // the tests call for none of its other methods
	engine *Engine
	store  *memoryStore
	parts  checkpointtest.PartFiles // its own, since tests share a store

	elapsed time.Duration
	jobs    []func()
	reads   []checkpoint.BlockKey
	fails   func(nth int, key checkpoint.BlockKey) bool // or nil
}

// newRig starts an engine on a checkpoint, so that every block is cold.
func newRig(store *memoryStore, cacheBytes int) *rig {
	r, cfg := &rig{store: store, parts: store.PartFiles}, config.Default()
	cfg.BlockSize = 256
	k := keyspace.New(r, keyspace.Options{CacheBytes: cacheBytes, BlockBytes: cfg.BlockSize})
	must.Do(k.Load(context.Background()))
	r.reads = nil
	r.engine = NewEngine(NewShared(cfg, memory.NewBudget(0), slog.New(slog.DiscardHandler), r.Now()), k, r)
	must.Do(r.engine.Users.Open(r.engine))
	return r
}

func (r *rig) Now() time.Time         { return time.Unix(1e9, 0).Add(r.elapsed) }
func (r *rig) Elapsed() time.Duration { return r.elapsed }
func (r *rig) DiskLow() bool          { return false }
func (r *rig) Behind() bool           { return false }

func (r *rig) Background(work, done func()) { r.jobs = append(r.jobs, work, done) }

func (r *rig) Snapshot() checkpoint.Snapshot { return r }
func (r *rig) Close() error                  { return nil }

func (r *rig) ReadBlock(key checkpoint.BlockKey) ([]byte, error) {
	r.reads = append(r.reads, key)
	if r.fails != nil && r.fails(len(r.reads)-1, key) {
		return nil, errors.New("the disk failed")
	}
	return slices.Clone(r.store.blocks[key]), nil
}

func (r *rig) LocateBlock(key checkpoint.BlockKey) ([]byte, []checkpoint.Part, error) {
	block, err := r.ReadBlock(key)
	return block, r.parts.Locate(block), err
}

func (r *rig) ReadPart(part checkpoint.Part, buf []byte) ([]byte, bool) {
	return r.parts.ReadPart(part, buf)
}

// Records counts as the read of a block, which is named after the first key.
func (r *rig) Records(start, end []byte, visit func(key, record []byte) error) error {
	if _, err := r.ReadBlock(checkpoint.BlockKey{Start: uint64(crc32.ChecksumIEEE(start))}); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(r.store.records)) {
		if key < string(start) || key >= string(end) {
			continue
		}
		if err := visit([]byte(key), r.store.records[key]); err != nil {
			return err
		}
	}
	return nil
}

// checkpoint returns a store with the rig's data, which must have begun empty.
func (r *rig) checkpoint() *memoryStore {
	store, k := newMemoryStore(), r.engine.Keyspace()
	k.TakeEffects()
	k.BeginCheckpoint(store)
	for done := false; !done; {
		done = k.ContinueCheckpoint()
	}
	return store
}

func (r *rig) finishJobs() {
	for ; len(r.jobs) > 0; r.jobs = r.jobs[1:] {
		r.jobs[0]()
	}
}

// pass moves the clock, takes turns until nothing is due, and returns the bytes logged.
func (r *rig) pass(d time.Duration) (logged int) {
	r.elapsed += d
	r.engine.Tick()
	for more := true; more; more = len(r.jobs) > 0 || r.engine.NextTimer() == 0 {
		r.finishJobs()
		r.engine.RunTimers()
		logged += len(r.engine.Keyspace().TakeEffects())
	}
	return logged
}

// digest reads from a sound disk.
func (r *rig) digest() [32]byte {
	fails, reads := r.fails, r.reads
	r.fails = nil
	sum := must.Get(r.engine.Keyspace().Digest())
	r.fails, r.reads = fails, reads
	return sum
}

// A rigClient is a session with its connection.
type rigClient struct {
	*engine.Session
	rig *rig
	cut bool // a reply in pieces failed, which closes a connection
}

func (r *rig) connect() *rigClient {
	c := &rigClient{rig: r}
	c.Session = must.Get(r.engine.Connect(c))
	return c
}

func (c *rigClient) Wake()                 {}
func (c *rigClient) Continue()             {}
func (c *rigClient) Kill()                 {}
func (c *rigClient) Info() engine.ConnInfo { return engine.ConnInfo{Local: true} }

func (c *rigClient) send(args ...string) *rigClient {
	var request [][]byte
	for _, arg := range args {
		request = append(request, []byte(arg))
	}
	c.Execute(request)
	return c
}

// do runs command lines, with the fetches that they wait for, and returns the last reply.
func (c *rigClient) do(lines ...string) (reply string) {
	for _, line := range lines {
		c.send(strings.Fields(line)...)
		c.rig.finishJobs()
		reply = c.receive()
	}
	return reply
}

// receive takes the output so far, and returns the values in it with spaces between.
func (c *rigClient) receive() string {
	var output []byte
	sent := 0
	for _, section := range c.Sections {
		output, sent = append(output, c.Out.Buf[sent:section.Offset]...), section.Offset
		for more := true; more; {
			var piece resp.Writer
			var err error
			more, err = section.Source.Next(&piece)
			output, c.cut = append(output, piece.Buf...), c.cut || err != nil
		}
	}
	output = append(output, c.Out.Buf[sent:]...)
	for _, section := range c.Sections {
		section.Source.Close()
	}
	c.Out.Buf, c.Sections = nil, nil
	if c.cut || len(output) == 0 {
		return ""
	}
	return flatten(must.Get(resp.ReadReply(bufio.NewReader(bytes.NewReader(output)))))
}

func flatten(reply resp.Reply) string {
	switch {
	case reply.Null:
		return "nil"
	case len(reply.Elements) == 0:
		return reply.Text
	}
	var values []string
	for _, element := range reply.Elements {
		values = append(values, flatten(element))
	}
	return strings.Join(values, " ")
}
