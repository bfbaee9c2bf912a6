package migrate

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/millrace/millrace/internal/config"
)

// A fingerprint tells versions of Redis's files apart by their contents, since copying
// changes their times. It covers each file's size and this many bytes at either end,
// which is enough because a snapshot ends in a checksum and a log only grows.
const fingerprintBytes = 64 << 10

type fingerprinter struct{ hash.Hash }

func newFingerprinter() fingerprinter { return fingerprinter{sha256.New()} }

func (f fingerprinter) add(file *os.File) (modified time.Time, err error) {
	info, err := file.Stat()
	if err != nil {
		return modified, err
	}
	_, _ = fmt.Fprintln(f, info.Size()) // A hash takes every write.
	head, tail := io.NewSectionReader(file, 0, fingerprintBytes), io.NewSectionReader(file, max(0, info.Size()-fingerprintBytes), fingerprintBytes)
	_, err = io.Copy(f, io.MultiReader(head, tail))
	return info.ModTime(), err
}

func (f fingerprinter) String() string { return hex.EncodeToString(f.Sum(nil)[:8]) }

func fingerprintOf(file *os.File) (string, error) {
	f := newFingerprinter()
	_, err := f.add(file)
	return f.String(), err
}

// A source is a snapshot or a log that lies where Redis keeps it.
type source struct {
	path        string
	fingerprint string
	modified    time.Time
}

// examine describes the file at path, or the log whose manifest that is. One that
// cannot be read gets a fingerprint too: only importing it has to fail.
func examine(path string) source {
	s, f := source{path: path}, newFingerprinter()
	paths, _, _ := parts(path)
	for _, part := range paths {
		file, err := os.Open(part)
		if err != nil {
			continue
		}
		if modified, _ := f.add(file); modified.After(s.modified) {
			s.modified = modified
		}
		_ = file.Close() // It was only read.
	}
	s.fingerprint = f.String()
	return s
}

// survey returns all that Find chooses from.
func survey(dir string, names config.RedisFiles) (found []source) {
	for _, name := range []string{names.DBFilename, filepath.Join(names.AppendDirName, names.AppendFilename+manifestSuffix), names.AppendFilename} {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			found = append(found, examine(filepath.Join(dir, name)))
		}
	}
	return found
}
