package stream

import (
	"fmt"

	"github.com/millrace/millrace/internal/state/checkpoint"
)

// A ReadError is what a Cursor, or the use of a cold value, panics with when the store
// fails it. Treating the data as absent would let a command act on a falsehood, so the
// whole command is abandoned instead.
type ReadError struct {
	Block checkpoint.BlockKey // zero if the keyspace could not read a value of another type
	Err   error
}

func (e *ReadError) Error() string {
	if e.Block == (checkpoint.BlockKey{}) {
		return "reading " + e.Err.Error()
	}
	return fmt.Sprintf("reading block %d of stream %d: %v", e.Block.Start, e.Block.Volume, e.Err)
}

func (e *ReadError) Unwrap() error { return e.Err }

// Guard runs read, and returns the ReadError that it panics with, if any.
func Guard(read func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case *ReadError:
			err = cause
		default:
			panic(cause)
		}
	}()
	read()
	return nil
}
