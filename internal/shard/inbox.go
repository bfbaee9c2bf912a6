package shard

import "sync"

// An inbox is how other goroutines reach a shard's loop, and how the loop starts them.
type inbox struct {
	// wake makes the loop take a turn. Any goroutine may call it.
	wake func()

	mutex sync.Mutex
	tasks []func()

	helpers sync.WaitGroup // of Go
	readers sync.WaitGroup // of Background, which may read the store
}

// Post has the loop run task. Any goroutine may call it. Tasks that are posted
// after the shard has closed are dropped.
func (in *inbox) Post(task func()) {
	in.mutex.Lock()
	in.tasks = append(in.tasks, task)
	in.mutex.Unlock()
	in.wake()
}

// Wake makes the loop take a turn. Any goroutine may call it.
func (in *inbox) Wake() { in.wake() }

// Go runs work on a goroutine that the shard waits for when it closes.
func (in *inbox) Go(work func()) { in.helpers.Go(work) }

// Background runs work, which may read the store, and then done on the loop.
func (in *inbox) Background(work, done func()) {
	in.readers.Go(func() {
		work()
		in.Post(done)
	})
}

// runTasks runs what was posted, and reports whether there was anything.
func (in *inbox) runTasks() bool {
	in.mutex.Lock()
	tasks := in.tasks
	in.tasks = nil
	in.mutex.Unlock()
	for _, task := range tasks {
		task()
	}
	return len(tasks) > 0
}

// drain returns when no goroutine and no task is left.
func (in *inbox) drain() {
	for pending := true; pending; pending = in.runTasks() {
		in.helpers.Wait()
		in.readers.Wait()
	}
}
