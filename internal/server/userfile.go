package server

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// The ACL file is the operator's, so it is on the real file system even when the
// data is ephemeral.

// ReadUserFile implements command.UserFile.
func (l *loop) ReadUserFile() (string, error) {
	text, err := os.ReadFile(l.config.ACLFile)
	return string(text), err
}

// WriteUserFile implements command.UserFile. Only the owner may read the new file.
func (l *loop) WriteUserFile(text string) error {
	path := l.config.ACLFile
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.tmp")
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	dir, err := vfs.Default.OpenDir(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
