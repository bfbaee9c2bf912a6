package command

import (
	"slices"
	"time"

	"github.com/millrace/millrace/internal/resp"
)

// A copyWait is a session blocked until enough other members have synced an entry.
type copyWait struct {
	session *Session
	serial  uint64
	index   uint64
	wanted  int64
}

// awaitCopies waits for all writes so far, which include the session's own.
func (c *Call) awaitCopies(wanted int64, timeout time.Duration, reply func(out *resp.Writer, copies int)) error {
	e, s := c.engine, c.session
	index := e.host.WriteIndex()
	count := func(out *resp.Writer) { reply(out, e.host.CopiesOf(index)) }
	if int64(e.host.CopiesOf(index)) >= wanted || c.nested() {
		count(c.Out)
		return nil
	}
	err := c.block(blockSpec{timeout: timeout, timeoutReply: count})
	e.copyWaits = append(e.copyWaits, copyWait{s, s.wait.serial, index, wanted})
	return err
}

// EndCopyWaits answers each WAIT that is satisfied. Call it when peers have been heard.
func (e *Engine) EndCopyWaits() {
	e.copyWaits = slices.DeleteFunc(e.copyWaits, func(w copyWait) bool {
		if w.session.wait.serial == w.serial && int64(e.host.CopiesOf(w.index)) >= w.wanted {
			// A count of copies is true whoever leads, so it need not wait for another commit.
			w.session.usedData = w.session.usedData && w.session.binding() != Free
			w.session.unblock(nil)
		}
		return w.session.wait.serial != w.serial
	})
}
