// Package checkpoint is the contract between the state machine, which decides
// what is stored, and the store, which decides how.
//
// A checkpoint holds records and blocks. Records are ordered by key. Those before
// ValueRecords are the index, which is read back at start. The other records, and the
// blocks, which hold stream entries, are read on demand.
package checkpoint

import "github.com/millrace/millrace/internal/state/codec"

// The first bytes of the keys of records that are read on demand.
const (
	ValueRecords = 'v'
	PageRecords  = 'w'
)

// A Value is a data structure that can be checkpointed by what changed.
//
// It is stored as one head and any number of parts. A small value keeps
// everything in its head, which makes it one record to write and to delete.
type Value interface {
	// Save writes the whole head, and the parts that changed since the last
	// Save or since loading. A value that was never saved writes every part.
	Save(head *codec.Writer, parts Parts)
	// Load fills an empty value from its head. It must copy what it keeps.
	Load(head *codec.Reader)
	// LoadPart is then called for each part, in key order. It must copy too.
	LoadPart(key []byte, part *codec.Reader)
	// Loaded comes last. It fails if parts are missing or break an invariant.
	Loaded() error
}

// A SlicedValue can have much to save at once, as a copy has.
type SlicedValue interface {
	// SaveSlice writes about so many bytes of the parts that Save would, and reports
	// whether more may be left. Save follows before the value changes.
	SaveSlice(parts Parts, bytes int) (more bool)
}

// Parts receives the changed parts of one Value, under non-empty keys of the
// value's choosing. Calls take effect in order, and copy their arguments.
type Parts interface {
	Put(key, part []byte)
	Delete(key []byte)
	// DeletePrefix removes the parts whose keys begin with prefix. It is far
	// dearer than Delete, so it is for many parts at once.
	DeletePrefix(prefix []byte)
	// Pages returns nil if the value is stored as in format 1.
	Pages() Pages
	// Defer lets Save leave parts for later steps of the checkpoint, which call step until it
	// reports that no more are left. Until then the Parts that Defer returns takes Put and
	// Delete. The value may change meanwhile, and must still write what it held at Save.
	Defer(step func() (more bool)) Parts
}

// Pages receives the parts that LoadPart is not to be given, since the value reads them
// when it needs them. Their keys begin with a big-endian u64 that rises as pages are made.
type Pages interface {
	Put(key, page []byte)
	Delete(key []byte)
}

// A PageReader reads the stored pages of one Value, or its parts if it has no Pages.
type PageReader interface {
	// ReadPage passes the page to decode, which must copy what it keeps. It panics if the
	// page cannot be read or decoded, which abandons the command.
	ReadPage(key []byte, decode func(page *codec.Reader))
}

// A BlockKey names a block. Neither number is ever reused.
type BlockKey struct {
	Volume uint64 // the stream that wrote the block
	Start  uint64 // the position of its first entry
}

// A Batch collects one checkpoint, which is stored whole or not at all. Calls
// take effect in order. None does I/O.
type Batch interface {
	// Put, Delete and DeleteRange change records, and copy their arguments.
	Put(key, record []byte)
	Delete(key []byte)
	DeleteRange(start, end []byte)

	// AppendBlock adds a piece to the end of a block. A block's first piece
	// has from == key.Start, and each later one a larger from. The batch may
	// keep piece, which never changes afterwards.
	AppendBlock(key BlockKey, from uint64, piece []byte)
	// RewriteBlock replaces a block that earlier checkpoints stored whole with
	// shrink(block). shrink may run on any goroutine.
	RewriteBlock(key BlockKey, shrink func(block []byte) []byte)
	// DropBlocks removes the volume's blocks with from <= Start < to.
	DropBlocks(volume, from, to uint64)
	// DividePieces has all of the batch's pieces stored in parts that can be read alone, which
	// format 1 lacks. firstPart measures the first part of a piece, and may run on any goroutine.
	DividePieces(firstPart func(piece []byte) int)
}

// A BlockReader reads stored blocks. It is safe for concurrent use.
type BlockReader interface {
	// ReadBlock returns the block's pieces, joined, in memory that the caller
	// owns. An absent block has no pieces. An error names the damaged file.
	ReadBlock(key BlockKey) ([]byte, error)
}

// MaxPartBytes is the size of the largest Part.
const MaxPartBytes = 48 << 10

// A Part is a stretch of a block that can be read alone. All but its Size is the store's business.
type Part struct {
	Size, Stored           uint16
	File, Offset, Checksum uint32
}

// A PartReader reads stored blocks a part at a time. It is safe for concurrent use.
type PartReader interface {
	// LocateBlock is ReadBlock that also lists all of the block's parts in order, or none.
	LocateBlock(key BlockKey) (block []byte, parts []Part, err error)
	// ReadPart returns a part as LocateBlock saw it, in buf if that is large enough. It never waits
	// for the disk, and fails instead. It also fails if the part has moved or is damaged.
	ReadPart(part Part, buf []byte) (_ []byte, ok bool)
}

// A RecordReader reads stored records. It is safe for concurrent use.
type RecordReader interface {
	// Records calls visit, until that fails, with each record whose key is from start up to
	// but not including end, in key order. The arguments are valid only during the call.
	Records(start, end []byte, visit func(key, record []byte) error) error
}

// A Store reads every batch stored so far.
type Store interface {
	RecordReader
	BlockReader
	PartReader
	// Snapshot keeps today's blocks readable until it is closed. It does no I/O.
	Snapshot() Snapshot
}

// A Snapshot is a Store at one moment.
type Snapshot interface {
	BlockReader
	Close() error
}
