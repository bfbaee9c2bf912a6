package faultfs

import (
	"errors"
	"io"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// ReadFile returns a file's content.
func ReadFile(fsys vfs.FS, name string) ([]byte, error) {
	f, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(f)
	return content, errors.Join(err, f.Close())
}

// WriteFile replaces a file and syncs it.
func WriteFile(fsys vfs.FS, name string, content []byte) error {
	f, err := fsys.Create(name, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = f.Write(slices.Clone(content)) // a vfs.File may change what it is given
	return errors.Join(err, f.Sync(), f.Close())
}

// Edit replaces a file's content with what change makes of it.
func Edit(fsys vfs.FS, name string, change func(content []byte) []byte) error {
	content, err := ReadFile(fsys, name)
	if err != nil {
		return err
	}
	return WriteFile(fsys, name, change(content))
}

// Files returns the paths of all files under dir, in order.
func Files(fsys vfs.FS, dir string) ([]string, error) {
	info, err := fsys.Stat(dir)
	if err != nil || !info.IsDir() {
		return []string{dir}, err
	}
	names, err := fsys.List(dir)
	slices.Sort(names)
	var files []string
	for _, name := range names {
		below, failure := Files(fsys, fsys.PathJoin(dir, name))
		files, err = append(files, below...), errors.Join(err, failure)
	}
	return files, err
}
