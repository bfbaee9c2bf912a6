// Package plainfile reads and writes the operator's files, which lie outside the
// data folder: the configuration, the users, an export.
//
// Invariants:
//   - Text that is returned has the lines that an editor shows.
//   - After a crash, a file that was being replaced is whole, old or new.
package plainfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Private is the mode of a file that only its owner may read.
const Private fs.FileMode = 0o600

// ReadText returns a file of up to maxMiB as UTF-8, without its byte-order mark.
func ReadText(path string, maxMiB int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return DecodeText(path, file, maxMiB)
}

// DecodeText is ReadText for input that is open already. Errors call it name.
func DecodeText(name string, input io.Reader, maxMiB int) ([]byte, error) {
	maxBytes := int64(maxMiB) << 20
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if err != nil {
		return nil, err
	}
	if int64(len(text)) > maxBytes {
		return nil, fmt.Errorf("%s is too large for a configuration file: the limit is %d MiB", name, maxMiB)
	}
	number := 0
	for line := range bytes.Lines(text) {
		number++
		// Either would let a comment swallow what an editor shows as the next lines.
		switch content := bytes.TrimSpace(line); {
		case bytes.IndexByte(content, '\r') >= 0:
			return nil, fmt.Errorf("%s:%d: a carriage return is in the middle of the line: end lines with LF or CRLF", name, number)
		case bytes.IndexByte(content, 0) >= 0:
			return nil, fmt.Errorf("%s:%d: the line has a NUL byte: save the file as UTF-8 text", name, number)
		}
	}
	return text, nil
}

// Replace durably makes what write produces the file at path, or the one that
// path links to.
func Replace(path string, perm fs.FileMode, write func(*os.File) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	temporary, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(temporary.Name())
	if err = write(temporary); err == nil && perm != Private { // a temporary file is private already
		err = temporary.Chmod(perm)
	}
	if err := errors.Join(err, temporary.Sync(), temporary.Close()); err != nil {
		return err
	}
	if err := os.Rename(temporary.Name(), path); err != nil || runtime.GOOS == "windows" { // Windows can't sync a folder
		return err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return fmt.Errorf("the file is written, but may not be on disk: %w", err)
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// ReplaceText is Replace for text that is at hand.
func ReplaceText(path string, perm fs.FileMode, text []byte) error {
	return Replace(path, perm, func(file *os.File) error {
		_, err := file.Write(text)
		return err
	})
}
