// Package migrate moves data between Millrace and Redis or Valkey: in from their
// files or from a running server, and out as an RDB file.
//
// Invariants:
//   - Redis's files are only read, except that SAVE replaces the snapshot and keeps a copy of it.
//   - Data is built beside what there is, and counts only once it is complete.
//   - Nothing is left out without an error, or a line that names it.
package migrate

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/aof"
)

const manifestSuffix = ".manifest"

// Find returns the file that Redis would load from the folder dir, or "" if
// there is none. For a log in several parts that is its manifest.
func Find(dir string, names config.RedisFiles) (string, error) {
	snapshot, err := firstPresent(filepath.Join(dir, names.DBFilename))
	if err != nil {
		return "", err
	}
	logDir := filepath.Join(dir, names.AppendDirName)
	log, err := firstPresent(filepath.Join(logDir, names.AppendFilename+manifestSuffix), filepath.Join(dir, names.AppendFilename))
	if err != nil {
		return "", err
	}
	refusesLog := names.AppendOnlyGiven && !names.AppendOnly
	if parts, _ := os.ReadDir(logDir); log == "" && len(parts) > 0 && !refusesLog {
		return "", fmt.Errorf("%s has no %s: set appendfilename as it was for Redis", logDir, names.AppendFilename+manifestSuffix)
	}
	switch {
	case log == "" || snapshot != "" && refusesLog:
		return snapshot, nil
	case snapshot == "" || names.AppendOnlyGiven:
		return log, nil
	}
	return "", fmt.Errorf("both %s and %s could be imported. Choose the one that Redis was loading: "+
		"--appendonly no for the first, --appendonly yes for the second", snapshot, log)
}

func firstPresent(paths ...string) (string, error) {
	for _, path := range paths {
		if _, err := os.Stat(path); err == nil {
			return path, nil
		} else if !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	return "", nil
}

// Resolve returns the file that a user means by path: the file itself, the
// manifest in a log's folder, or what Find finds in Redis's folder.
func Resolve(path string, names config.RedisFiles) (string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return path, err
	}
	found, err := firstPresent(filepath.Join(path, names.AppendFilename+manifestSuffix))
	if found == "" && err == nil {
		found, err = Find(path, names)
	}
	if found == "" && err == nil {
		err = fmt.Errorf("%s has no %s, %s or %s: name the file", path, names.DBFilename, names.AppendDirName, names.AppendFilename)
	}
	return found, err
}

// parts returns the files to load for path, in order, and their size.
func parts(path string) (paths []string, bytes int64, err error) {
	paths = []string{path}
	if strings.HasSuffix(path, manifestSuffix) {
		if paths, err = listedIn(path); err != nil {
			return nil, 0, err
		}
	}
	for _, part := range paths {
		info, err := os.Stat(part)
		if err != nil {
			return nil, 0, err
		}
		bytes += info.Size()
	}
	return paths, bytes, nil
}

func listedIn(manifest string) ([]string, error) {
	file, err := os.Open(manifest)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	paths, err := aof.ReadManifest(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", manifest, err)
	}
	for i, name := range paths {
		paths[i] = filepath.Join(filepath.Dir(manifest), name)
	}
	return paths, nil
}
