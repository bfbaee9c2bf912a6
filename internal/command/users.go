package command

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/acl"
	"github.com/millrace/millrace/internal/replica"
)

// The catalog's entries about users.
const (
	// userEntry and a name hold that user's rules, one to a line. Without an
	// entry, the default user is as on a new server.
	userEntry = "user/"
	// configuredEntry and a name mark a user that goes when the configuration
	// no longer names it.
	configuredEntry = "configured-user/"
	// requirePassEntry holds the hash of the password that came from requirepass.
	requirePassEntry = "requirepass"
)

// A UserFile is the file that the aclfile directive names.
type UserFile interface {
	ReadUserFile() (string, error)
	// WriteUserFile replaces the whole file durably, or leaves it as it was.
	WriteUserFile(text string) error
}

// users mirrors the catalog. A user is changed in place, so sessions point to it.
type users struct {
	byName   map[string]*acl.User
	fallback *acl.User // the default user
	commands acl.Commands
	request  acl.Request
	log      denialLog
	shared   sharedUsers
}

func newUsers(table *Table) users {
	var commands acl.Commands
	for _, c := range table.all {
		commands = append(commands, acl.Command{Name: c.FullName, Categories: c.Categories})
	}
	fallback := acl.Parser{Commands: commands}.Default()
	return users{byName: map[string]*acl.User{fallback.Name: fallback}, fallback: fallback, commands: commands}
}

func (u *users) names() []string { return slices.Sorted(maps.Keys(u.byName)) }

func (e *Engine) ruleParser() acl.Parser {
	return acl.Parser{Commands: e.users.commands, AllChannels: e.config.ACLPubSubDefault == config.AllChannels}
}

// LoadUsers makes the users those of the catalog. It makes no effect. Call it
// before the first command, and whenever others' effects have changed the catalog.
func (e *Engine) LoadUsers() error {
	parser := e.ruleParser()
	stored := map[string]*acl.User{acl.DefaultUser: parser.Default()}
	for entry, rules := range e.keyspace.Catalog(userEntry) {
		name := strings.TrimPrefix(entry, userEntry)
		user, err := parser.New(name, strings.Split(string(rules), "\n")...)
		if err != nil {
			return fmt.Errorf("stored user %q: %w", name, err)
		}
		stored[name] = user
	}
	for name := range e.users.byName {
		if stored[name] == nil {
			e.forgetUser(name)
		}
	}
	for _, user := range stored {
		e.adoptUser(user)
	}
	return nil
}

// ConfigureUsers follows LoadUsers at the start. It sets the users that the
// configuration names, and removes those that it named before.
func (e *Engine) ConfigureUsers() error {
	named, err := e.configuredUsers()
	if err != nil {
		return err
	}
	e.noteConfiguration(named)
	var outdated []string
	for entry := range e.keyspace.Catalog(configuredEntry) {
		outdated = append(outdated, strings.TrimPrefix(entry, configuredEntry))
	}
	e.replaceUsers(outdated, named)
	return nil
}

func (e *Engine) configuredUsers() ([]*acl.User, error) {
	parser := e.ruleParser()
	if e.config.ACLFile != "" {
		text, err := e.host.ReadUserFile()
		if err != nil {
			return nil, fmt.Errorf("aclfile: %w", err)
		}
		return parser.ParseFile(e.config.ACLFile, text)
	}
	var named []*acl.User
	for _, words := range e.config.Users {
		user, err := parser.New(words[0], words[1:]...)
		if err != nil {
			return nil, fmt.Errorf("user %q: %w", words[0], err)
		}
		named = append(named, user)
	}
	return named, nil
}

// replaceUsers sets the named users, and removes the outdated that are not among them.
func (e *Engine) replaceUsers(outdated []string, named []*acl.User) {
	isNamed := map[string]bool{}
	for _, user := range named {
		isNamed[user.Name] = true
		e.setUser(user)
		e.markConfigured(user.Name)
	}
	for _, name := range outdated {
		if !isNamed[name] {
			e.deleteUser(name)
		}
	}
	switch password := e.config.RequirePass; {
	case isNamed[acl.DefaultUser]:
		if e.setCatalog(requirePassEntry, nil); password != "" {
			e.log.Warn("requirepass is ignored, since a user directive or aclfile defines the default user")
		}
	case password != "":
		e.applyRequirePass(e.ruleParser().Default())
	default:
		e.withdrawRequirePass()
	}
}

// applyRequirePass makes the default user base, with the directive's password.
func (e *Engine) applyRequirePass(base *acl.User) {
	var hashes []string
	if e.config.RequirePass != "" {
		hashes = append(hashes, acl.HashPassword(e.config.RequirePass))
	}
	e.setUser(base.WithPasswords(hashes...))
	e.setCatalog(requirePassEntry, []byte(strings.Join(hashes, "")))
}

// withdrawRequirePass removes the password that the directive once gave, and
// keeps any that ACL SETUSER has added.
func (e *Engine) withdrawRequirePass() {
	user := e.users.fallback
	if i := slices.Index(user.Hashes, string(e.keyspace.CatalogEntry(requirePassEntry))); i >= 0 {
		e.setUser(user.WithPasswords(slices.Concat(user.Hashes[:i], user.Hashes[i+1:])...))
	}
	e.setCatalog(requirePassEntry, nil)
}

// setCatalog makes no effect unless it changes something. A follower makes none,
// and goes back to its group's users.
func (e *Engine) setCatalog(entry string, value []byte) {
	if e.standing.Role != replica.Leader {
		e.users.shared.current = false
	} else if !bytes.Equal(e.keyspace.CatalogEntry(entry), value) {
		e.keyspace.SetCatalog(entry, value)
	}
}

func (e *Engine) markConfigured(name string) { e.setCatalog(configuredEntry+name, []byte{1}) }

func (e *Engine) setUser(user *acl.User) {
	e.setCatalog(userEntry+user.Name, []byte(strings.Join(user.Rules(), "\n")))
	e.adoptUser(user)
}

// deleteUser makes the default user as on a new server, since there must be one.
func (e *Engine) deleteUser(name string) {
	e.setCatalog(userEntry+name, nil)
	e.setCatalog(configuredEntry+name, nil)
	if name == acl.DefaultUser {
		e.adoptUser(e.ruleParser().Default())
	} else {
		e.forgetUser(name)
	}
}

// adoptUser also closes the user's clients that listen to what it no longer may.
func (e *Engine) adoptUser(changed *acl.User) {
	user := e.users.byName[changed.Name]
	if user == nil {
		e.users.byName[changed.Name] = changed
		return
	}
	*user = *changed
	for _, s := range e.sessions {
		if s.user == user && s.subscribed && !s.mayKeepListening() {
			s.dismiss()
		}
	}
}

func (e *Engine) forgetUser(name string) {
	user := e.users.byName[name]
	delete(e.users.byName, name)
	for _, s := range e.sessions {
		if s.user == user {
			s.dismiss()
		}
	}
}

func (s *Session) mayKeepListening() bool {
	for _, kind := range subscriptionKinds {
		for name := range s.following[kind] {
			if !s.user.MayListen(name, kind == patternTopic) {
				return false
			}
		}
	}
	return true
}
