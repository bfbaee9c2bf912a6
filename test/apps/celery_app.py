"""Usage: python celery_app.py PORT

Celery with the server as broker and result store: a task, a retry, a countdown, a failure, a chord and a ping.
"""
import sys
import time

from celery import Celery, chord
from celery.contrib.testing.worker import start_worker

PATIENCE = 60
address = f"redis://127.0.0.1:{int(sys.argv[1])}"
app = Celery("celery_app", broker=f"{address}/0", backend=f"{address}/1")
app.conf.task_acks_late = True


@app.task
def add(a, b):
    return a + b


@app.task
def total(numbers):
    return sum(numbers)


@app.task
def now():
    return time.time()


@app.task(bind=True, max_retries=2)
def flaky(self, failures):
    if self.request.retries < failures:
        raise self.retry(exc=ValueError("not yet"), countdown=0.1)
    return self.request.retries


def same(got, want):
    if got != want:
        raise AssertionError(f"got {got!r}, want {want!r}")


def main():
    early = add.delay(2, 3)  # waits in the broker for a worker
    with start_worker(app, perform_ping_check=False, loglevel="CRITICAL", shutdown_timeout=PATIENCE):
        same(early.get(timeout=PATIENCE), 5)
        same(flaky.delay(2).get(timeout=PATIENCE), 2)

        doomed = flaky.delay(3)
        same(repr(doomed.get(timeout=PATIENCE, propagate=False)), "ValueError('not yet')")
        same(doomed.state, "FAILURE")

        sent = time.time()
        same(now.apply_async(countdown=0.5).get(timeout=PATIENCE) >= sent + 0.5, True)

        same(chord(add.s(n, n) for n in range(10))(total.s()).get(timeout=PATIENCE), 90)
        same([list(reply.values()) for reply in app.control.ping(timeout=PATIENCE, limit=1)], [[{"ok": "pong"}]])
    print("ok celery_app")


if __name__ == "__main__":
    main()
