package peer

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// stallTimeout ends a transfer that makes no progress.
	stallTimeout = 30 * time.Second
	// syncBytes is how much of a file may be unsynced. More would hold up the log's syncs.
	syncBytes = 8 << 20
)

// A fileNote precedes each file's pieces. One without a name ends the folder.
type fileNote struct {
	Name  string
	Bytes int64
}

// SendFolder sends the files in dir, a piece at a time.
func (c *Conn) SendFolder(fs vfs.FS, dir string) error {
	names, err := fs.List(dir)
	if err != nil {
		return err
	}
	frame := make([]byte, headerBytes+pieceBytes)
	for _, name := range names {
		file, err := fs.Open(fs.PathJoin(dir, name))
		if err != nil {
			return err
		}
		if err := errors.Join(c.sendFile(name, file, frame), file.Close()); err != nil {
			return fmt.Errorf("send %s: %w", name, err)
		}
	}
	return errors.Join(writeNote(c, fileNote{}), c.SetDeadline(time.Time{}))
}

func (c *Conn) sendFile(name string, file vfs.File, frame []byte) error {
	info, err := file.Stat()
	if err == nil {
		err = writeNote(c, fileNote{name, info.Size()})
	}
	if err != nil {
		return err
	}
	for left := info.Size(); left > 0; left -= pieceBytes {
		frame = beginFrame(frame[:0], kindData)[:headerBytes+min(left, pieceBytes)]
		if _, err := io.ReadFull(file, frame[headerBytes:]); err != nil {
			return err
		}
		endFrame(frame)
		_ = c.SetDeadline(time.Now().Add(stallTimeout)) // the write fails too
		if _, err := c.Write(frame); err != nil {
			return err
		}
	}
	return nil
}

// ReceiveFolder writes what SendFolder sends into dir, and syncs each file.
func (c *Conn) ReceiveFolder(fs vfs.FS, dir string) error {
	if err := fs.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for {
		_ = c.SetDeadline(time.Now().Add(stallTimeout)) // the read fails too
		note, err := readNote[fileNote](c)
		switch {
		case err != nil:
			return err
		case note.Name == "":
			return c.SetDeadline(time.Time{})
		case note.Name[0] == '.' || strings.ContainsAny(note.Name, `/\:`):
			return fmt.Errorf("%q is no name for a file of a snapshot", note.Name)
		}
		file, err := fs.Create(fs.PathJoin(dir, note.Name), vfs.WriteCategoryUnspecified)
		if err != nil {
			return err
		}
		if err := errors.Join(c.receiveFile(file, note.Bytes), file.Close()); err != nil {
			return fmt.Errorf("receive %s: %w", note.Name, err)
		}
	}
}

func (c *Conn) receiveFile(file vfs.File, size int64) error {
	for unsynced := 0; size > 0; {
		_ = c.SetDeadline(time.Now().Add(stallTimeout)) // the read fails too
		piece, err := c.expect(kindData)
		if err == nil {
			_, err = file.Write(piece)
		}
		size, unsynced = size-int64(len(piece)), unsynced+len(piece)
		if err == nil && unsynced >= syncBytes {
			unsynced, err = 0, file.Sync()
		}
		if err != nil {
			return err
		}
	}
	return file.Sync()
}
