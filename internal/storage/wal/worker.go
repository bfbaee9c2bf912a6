package wal

import "sync/atomic"

// A failure holds the first error that any of a log's goroutines met.
type failure struct {
	first atomic.Pointer[error]
}

// set returns the first error, which may be an earlier one than err.
func (f *failure) set(err error) error {
	f.first.CompareAndSwap(nil, &err)
	return f.get()
}

func (f *failure) get() error {
	if err := f.first.Load(); err != nil {
		return *err
	}
	return nil
}

// maxQueuedJobs is how far a worker may fall behind before the log waits for it.
const maxQueuedJobs = 16

// A worker runs jobs in order on its own goroutine.
type worker struct {
	jobs chan func() error
}

func startWorker(f *failure) *worker {
	w := &worker{jobs: make(chan func() error, maxQueuedJobs)}
	go func() {
		for job := range w.jobs {
			if err := job(); err != nil {
				_ = f.set(err)
			}
		}
	}()
	return w
}

func (w *worker) do(job func() error) { w.jobs <- job }

// wait returns once all earlier jobs are done and their failures recorded.
func (w *worker) wait() {
	done := make(chan struct{})
	w.do(func() error { close(done); return nil })
	<-done
}

func (w *worker) stop() {
	w.wait()
	close(w.jobs)
}
