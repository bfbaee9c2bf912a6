package server

// post has the loop run task. Any goroutine may call it. Tasks that are posted
// after the loop has closed are dropped.
func (l *loop) post(task func()) {
	l.inbox.Lock()
	l.inbox.tasks = append(l.inbox.tasks, task)
	l.inbox.Unlock()
	l.wake()
}

// postEvent has the loop ask a link for its event. Any goroutine may call it.
func (l *loop) postEvent(link *pumpedLink) {
	l.inbox.Lock()
	l.inbox.links = append(l.inbox.links, link)
	l.inbox.Unlock()
	l.wake()
}

// takeEvents appends the events of the links that were posted. runTasks must follow.
func (l *loop) takeEvents(events []event) []event {
	l.inbox.Lock()
	links := l.inbox.links
	l.inbox.links, l.inbox.woken = nil, false
	l.inbox.Unlock()
	for _, link := range links {
		events = append(events, link.event())
	}
	return events
}

// wake makes the loop take a turn. Any goroutine may call it.
func (l *loop) wake() {
	l.inbox.Lock()
	defer l.inbox.Unlock()
	if !l.inbox.woken && !l.inbox.closed {
		l.inbox.woken = true
		l.poller.wake()
	}
}

// runTasks runs what was posted, and reports whether there was anything.
func (l *loop) runTasks() bool {
	l.inbox.Lock()
	tasks := l.inbox.tasks
	l.inbox.tasks = nil
	l.inbox.Unlock()
	for _, task := range tasks {
		task()
	}
	return len(tasks) > 0
}

func (l *loop) closePoller() error {
	l.inbox.Lock()
	defer l.inbox.Unlock()
	l.inbox.closed = true
	return l.poller.close()
}
