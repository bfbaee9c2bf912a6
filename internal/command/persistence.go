package command

import (
	"time"

	"github.com/millrace/millrace/internal/redis/acl"
)

// A Saver is the part of a Host that takes checkpoints and syncs the log.
type Saver interface {
	// Save puts the state, as of this turn's end or later, in a checkpoint on
	// disk. It calls done later, on the engine's goroutine.
	Save(done func(error))
	// SaveWithFile is Save that also refreshes the file in dbfilename, if it exists.
	SaveWithFile(done func(error))
	// SaveStatus describes the work of SaveWithFile.
	SaveStatus() SaveStatus
	// RequireSync holds the replies so far until the log is synced, whatever
	// appendfsync says.
	RequireSync()
	// Backup returns the replies that make up a copy of the last checkpoint.
	Backup() Source
	// Export returns the last checkpoint as Redis would send it to a replica.
	Export() Source
}

// A SaveStatus is what LASTSAVE and INFO say of saving. It is about the file in
// dbfilename if that exists, and otherwise about checkpoints.
type SaveStatus struct {
	Running, Failed bool
	Last            time.Time
	Count           int64 // since the start
}

var persistenceCommands = []Command{
	{Name: "save", Arity: 1, Flags: Admin | NoScript | NoAsyncLoading | NoMulti, run: save,
		Summary: "Waits for a checkpoint, and refreshes the RDB file if there is one. Other clients carry on."},
	{Name: "bgsave", Arity: -1, Flags: Admin | NoScript | NoAsyncLoading, run: bgsave,
		Syntax: "[SCHEDULE]", Summary: "Does what SAVE does, without waiting for it."},
	{Name: "bgrewriteaof", Arity: 1, Flags: Admin | NoScript | NoAsyncLoading, run: bgrewriteaof,
		Summary: "Asks for a checkpoint, after which the log is dropped."},
	{Name: "lastsave", Arity: 1, Flags: Loading | Stale | Fast, Categories: acl.Admin | acl.Dangerous, run: lastsave,
		Summary: "Returns the Unix time of the last save: of the RDB file if there is one, or else of a checkpoint."},
	{Name: "millrace.backup", Arity: 1, Flags: Admin | NoScript | NoMulti, run: backup,
		Summary: "Sends a consistent copy of all data as a series of replies, for the program millrace backup."},
}

// afterSave has the command wait for one of the Saver's ways to save, and then reply.
func (c *Call) afterSave(start func(done func(error)), reply func(*Call)) error {
	return c.await(func(resume func(func(*Call) error)) {
		start(func(err error) {
			resume(func(c *Call) error {
				if err != nil {
					return errorf("cannot save: %v", err)
				}
				reply(c)
				return nil
			})
		})
	})
}

func save(c *Call) error {
	return c.afterSave(c.engine.host.SaveWithFile, func(c *Call) { c.Out.OK() })
}

// sendCopy is afterSave for a copy of the data. A server that has yet to get its
// group's would send an empty one, which nobody could tell from a good one.
func (c *Call) sendCopy(reply func(*Call)) error {
	if c.engine.standing.Unreadable {
		return errLoading
	}
	return c.afterSave(c.engine.host.Save, reply)
}

func backup(c *Call) error {
	return c.sendCopy(func(c *Call) { c.sendInPieces(c.engine.host.Backup()) })
}

func bgsave(c *Call) error {
	if len(c.Args) > 2 || len(c.Args) == 2 && !is(c.Args[1], "schedule") {
		return errSyntax
	}
	return saveInBackground(c, c.engine.host.SaveWithFile, "Background saving ")
}

func bgrewriteaof(c *Call) error {
	return saveInBackground(c, c.engine.host.Save, "Background append only file rewriting ")
}

// saveInBackground never finds a save in its way: requests share checkpoints.
func saveInBackground(c *Call, start func(done func(error)), what string) error {
	log := c.engine.log
	start(func(err error) {
		if err != nil {
			log.Error("the save that a client asked for has failed", "error", err)
		}
	})
	if c.nested() {
		c.Out.Simple(what + "scheduled")
	} else {
		c.Out.Simple(what + "started")
	}
	return nil
}

func lastsave(c *Call) error {
	c.Out.Int64(c.engine.host.SaveStatus().Last.Unix())
	return nil
}

// Written reports whether a client has changed the data or the users since the start.
// Expiry does not count, even if a read has caused it.
func (e *Engine) Written() bool { return e.written }
