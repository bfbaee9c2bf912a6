package durable

import (
	"encoding/json"
	"errors"
	"io/fs"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// An Origin says which of Redis's files a data folder knows, by their fingerprints.
// Like an Identity, it is never copied to another folder.
type Origin struct {
	// Provisional says that the folder has no write of its own, so an import may replace its data.
	// It is kept as a file of its own, whose removal needs no free space.
	Provisional bool `json:"-"`
	// Known were imported, or set aside by an operator who imported another file.
	Known []string `json:"known,omitempty"`
	// PassedOver lay beside the imported file, and appendonly chose against them.
	PassedOver []string `json:"passedOver,omitempty"`
	// Saved were written by this server.
	Saved []string `json:"saved,omitempty"`
}

// LoadOrigin returns the origin of the data folder dir, which no server may have
// open. An unused folder becomes provisional. If a used one has no record, then
// knownAt is asked which files existed when it was made.
func LoadOrigin(fsys vfs.FS, dir string, knownAt func(made time.Time) []string) (_ Origin, err error) {
	f, err := makeFolder(fsys, dir)
	if err != nil {
		return Origin{}, err
	}
	defer func() { err = errors.Join(err, f.unlock()) }()
	unused, err := f.unused()
	if err != nil {
		return Origin{}, err
	}
	if unused {
		origin := Origin{Provisional: true}
		return origin, f.beginOrigin(origin)
	}
	if _, err := f.readFormat(); err != nil {
		return Origin{}, err
	}
	if origin, err := f.readOrigin(); err == nil {
		return origin, nil
	}
	// The record holds no data, so one that is missing or damaged is made anew.
	format, err := fsys.Stat(f.path(formatName))
	if err != nil {
		return Origin{}, err
	}
	origin := Origin{Known: knownAt(format.ModTime())}
	return origin, f.beginOrigin(origin)
}

func (f *folder) readOrigin() (origin Origin, _ error) {
	content, err := f.readFile(originName)
	if err != nil {
		return origin, err
	}
	origin.Provisional = f.provisional()
	return origin, json.Unmarshal(content, &origin)
}

func (f *folder) writeOrigin(origin Origin) error {
	content, err := json.Marshal(origin)
	if err != nil {
		return err
	}
	return f.replaceFile(originName, append(content, '\n'))
}

// beginOrigin is writeOrigin for a new record, which also settles whether the folder is provisional.
func (f *folder) beginOrigin(origin Origin) error {
	if err := f.writeOrigin(origin); err != nil {
		return err
	}
	if origin.Provisional {
		return f.writeFile(provisionalName, nil)
	}
	return f.remove(provisionalName)
}

func (f *folder) provisional() bool {
	_, err := f.fs.Stat(f.path(provisionalName))
	return err == nil
}

// Claim ends the folder's being provisional. It must precede the Commit of the
// first write that is the server's own, and that Commit reports its failure.
func (s *State) Claim() {
	if s.claimed {
		return
	}
	s.claimed = true
	if _, err := s.folder.fs.Stat(s.folder.path(provisionalName)); !errors.Is(err, fs.ErrNotExist) {
		_ = s.fail(s.folder.remove(provisionalName))
	}
}

// SavedFiles returns the fingerprints that SetSavedFiles has recorded. One other
// goroutine at a time may call either, as long as the State is open.
func (s *State) SavedFiles() []string {
	origin, _ := s.folder.readOrigin() // Without a record, no file counts as this server's.
	return origin.Saved
}

// SetSavedFiles records which files this server has written.
func (s *State) SetSavedFiles(fingerprints ...string) error {
	origin, err := s.folder.readOrigin()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	origin.Saved = fingerprints
	return s.folder.writeOrigin(origin)
}
