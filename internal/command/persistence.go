package command

import (
	"time"

	"github.com/millrace/millrace/internal/acl"
)

// A Saver is the part of a Host that takes checkpoints and syncs the log.
type Saver interface {
	// Save puts the state, as of this turn's end or later, in a checkpoint on
	// disk. It calls done later, on the engine's goroutine.
	Save(done func(error))
	// LastSave returns when a checkpoint last reached the disk.
	LastSave() time.Time
	// RequireSync holds the replies so far until the log is synced, whatever
	// appendfsync says.
	RequireSync()
	// Backup returns the replies that make up a copy of the last checkpoint.
	Backup() Source
	// Export returns the last checkpoint as Redis would send it to a replica.
	Export() Source
}

var persistenceCommands = []Command{
	{Name: "save", Arity: 1, Flags: Admin | NoScript | NoAsyncLoading | NoMulti, run: save,
		Summary: "Waits for a checkpoint to reach the disk. Other clients carry on."},
	{Name: "bgsave", Arity: -1, Flags: Admin | NoScript | NoAsyncLoading, run: bgsave,
		Syntax: "[SCHEDULE]", Summary: "Asks for a checkpoint, without waiting for it."},
	{Name: "bgrewriteaof", Arity: 1, Flags: Admin | NoScript | NoAsyncLoading, run: bgrewriteaof,
		Summary: "Asks for a checkpoint, after which the log is dropped."},
	{Name: "lastsave", Arity: 1, Flags: Loading | Stale | Fast, Categories: acl.Admin | acl.Dangerous, run: lastsave,
		Summary: "Returns the Unix time at which a checkpoint last reached the disk."},
	{Name: "millrace.backup", Arity: 1, Flags: Admin | NoScript | NoMulti, run: backup,
		Summary: "Sends a consistent copy of all data as a series of replies, for the program millrace backup."},
}

// afterSave has the command wait for a checkpoint, and then reply.
func (c *Call) afterSave(reply func(*Call)) error {
	return c.await(func(resume func(func(*Call) error)) {
		c.engine.host.Save(func(err error) {
			resume(func(c *Call) error {
				if err != nil {
					return errorf("cannot write a checkpoint: %v", err)
				}
				reply(c)
				return nil
			})
		})
	})
}

func save(c *Call) error {
	return c.afterSave(func(c *Call) { c.Out.OK() })
}

// sendCopy is afterSave for a copy of the data. A server that has yet to get its
// group's would send an empty one, which nobody could tell from a good one.
func (c *Call) sendCopy(reply func(*Call)) error {
	if c.engine.standing.Unreadable {
		return errLoading
	}
	return c.afterSave(reply)
}

func backup(c *Call) error {
	return c.sendCopy(func(c *Call) { c.sendInPieces(c.engine.host.Backup()) })
}

func bgsave(c *Call) error {
	if len(c.Args) > 2 || len(c.Args) == 2 && !is(c.Args[1], "schedule") {
		return errSyntax
	}
	return saveInBackground(c, "Background saving ")
}

func bgrewriteaof(c *Call) error {
	return saveInBackground(c, "Background append only file rewriting ")
}

// saveInBackground never finds a save in its way: requests share checkpoints.
func saveInBackground(c *Call, what string) error {
	log := c.engine.log
	c.engine.host.Save(func(err error) {
		if err != nil {
			log.Error("cannot write the checkpoint that a client asked for", "error", err)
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
	c.Out.Int64(c.engine.host.LastSave().Unix())
	return nil
}
