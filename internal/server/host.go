package server

import (
	"github.com/millrace/millrace/internal/command"
	"github.com/millrace/millrace/internal/transfer/backup"
	"github.com/millrace/millrace/internal/transfer/migrate"
)

// The loop is the engine's command.Host.

// Background implements command.Host.
func (l *loop) Background(work, done func()) {
	l.jobs.Go(func() {
		work()
		l.post(done)
	})
}

// ServeBusy implements command.Host.
func (l *loop) ServeBusy() {
	l.gather(&l.spare, 0)
	l.resumeRunnable()
	if l.commit() {
		l.sendAll(midScript)
	}
}

// Stopping implements command.Host.
func (l *loop) Stopping() bool { return l.stopping }

// DiskLow implements command.Host.
func (l *loop) DiskLow() bool { return l.state.DiskLow() }

// Behind implements command.Host.
func (l *loop) Behind() bool { return l.state.Behind() }

// RewriteConfig implements command.Host.
func (l *loop) RewriteConfig() error { return l.config.Rewrite() }

// Save implements command.Saver.
func (l *loop) Save(done func(error)) { l.state.Save(done) }

// SaveWithFile implements command.Saver.
func (l *loop) SaveWithFile(done func(error)) { l.dumper.Save(done) }

// SaveStatus implements command.Saver.
func (l *loop) SaveStatus() command.SaveStatus { return l.dumper.Status() }

// RequireSync implements command.Saver.
func (l *loop) RequireSync() { l.state.RequireSync() }

// Backup implements command.Saver.
func (l *loop) Backup() command.Source { return backup.NewSender(l.state) }

// Export implements command.Saver.
func (l *loop) Export() command.Source { return migrate.NewSender(l.state.Freeze(), l.log) }
