"""Usage: python rq_app.py PORT

RQ with a forking worker: 30 jobs, a dependency and a failure that is retried.
"""
import operator
import sys

from redis import Redis
from rq import Queue, Retry, Worker

queue = Queue("jobs", connection=Redis("127.0.0.1", int(sys.argv[1])))
jobs = [queue.enqueue(operator.mul, n, 2) for n in range(30)]
dependent = queue.enqueue(operator.add, 1, 2, depends_on=jobs[-1])
failing = queue.enqueue(operator.truediv, 1, 0, retry=Retry(max=2))
Worker([queue], connection=queue.connection).work(burst=True, logging_level="CRITICAL")

assert [job.return_value() for job in jobs] == list(range(0, 60, 2))
assert dependent.return_value() == 3
assert failing.id in queue.failed_job_registry
print("ok rq_app")
