package settings

import (
	"crypto/sha256"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/state/codec"
)

// given is what a member's flags and files say. The member keeps a record of that on its
// own disk, so that the next start can tell an edit from a file that is merely stale.
// The record moves on only once the cluster has taken the edit.
type given struct {
	current map[string]string // a fingerprint for each setting and user
	member  uint64            // whose record is on the disk, or 0
	serial  uint64            // of that record, so that an edit that is made again has a new token
}

func fingerprints(settings []config.Setting) map[string]string {
	all := map[string]string{}
	for _, s := range settings {
		sum := sha256.Sum256([]byte(s.Value))
		all[s.Name] = string(sum[:])
	}
	return all
}

func (g *given) encode() []byte {
	w := new(codec.Writer).Uint(g.member).Uint(g.serial)
	for _, name := range slices.Sorted(maps.Keys(g.current)) {
		w.Text(name).Text(g.current[name])
	}
	return w.Buf
}

// token is the same at each start until the record moves on.
func (g *given) token() string {
	sum := sha256.Sum256(g.encode())
	return string(sum[:])
}

// readRecord finds none for a new member, or after an upgrade. Nothing counts as edited then.
func (k *Keeper) readRecord(member uint64) (last map[string]string, found bool) {
	content, err := k.home.ReadGiven()
	if err != nil {
		k.log.Warn("cannot tell whether settings were edited, so the cluster's stand", "error", err)
	}
	r := codec.NewReader(content)
	owner, serial, last := r.Uint(), r.Uint(), map[string]string{}
	for r.More() {
		name := r.Text()
		last[name] = r.Text()
	}
	if r.End() != nil || owner != member {
		return nil, false
	}
	k.given.member, k.given.serial = owner, serial
	return last, true
}

func (k *Keeper) record() error {
	if !k.Clustered() {
		return nil
	}
	_, k.given.member = k.home.Identity()
	k.given.serial++
	return k.home.WriteGiven(k.given.encode())
}

func (k *Keeper) recordOnJoining() {
	if _, member := k.home.Identity(); member != k.given.member {
		k.warnIfUnrecorded(k.record())
	}
}

func (k *Keeper) warnIfUnrecorded(err error) {
	if err != nil {
		k.log.Error("cannot record this server's settings, so the next start may misjudge which were edited", "error", err)
	}
}

// Rewrite answers CONFIG REWRITE. What it writes does not count as an edit.
func (k *Keeper) Rewrite() error {
	if k.pending != nil {
		return errEditing
	}
	if err := k.config.Rewrite(); err != nil {
		return err
	}
	written := slices.DeleteFunc(k.config.Shared(), func(s config.Setting) bool { return k.config.Overrides(s.Name) })
	maps.Copy(k.given.current, fingerprints(written))
	return k.record()
}

// UseACLFile runs ACL LOAD or ACL SAVE. After either, the users are those of the file,
// which therefore does not count as edited.
func (k *Keeper) UseACLFile(use func() error) error {
	if k.pending != nil {
		return errEditing
	}
	if err := use(); err != nil {
		return err
	}
	named, err := k.users.Configured()
	if err == nil {
		maps.DeleteFunc(k.given.current, func(name, _ string) bool { return strings.HasPrefix(name, userPrefix) })
		maps.Copy(k.given.current, fingerprints(userSettings(named)))
		err = k.record()
	}
	k.warnIfUnrecorded(err)
	return nil
}
