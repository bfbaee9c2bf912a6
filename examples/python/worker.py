"""A worker for the stream "orders". Run as many as you like: each entry goes to one.

    pip install redis
    python worker.py [redis://127.0.0.1:6379]
    redis-cli XADD orders '*' item book
"""

import os
import socket
import sys
import time

import redis

STREAM, GROUP = "orders", "pack"


def pack(order):
    print("packed", order["item"], flush=True)


def join_group(client):
    try:
        client.xgroup_create(STREAM, GROUP, id="0", mkstream=True)
    except redis.ResponseError as error:
        if not str(error).startswith("BUSYGROUP"):
            raise
    # The server redelivers what is not acknowledged in 30 s, and gives up after five tries.
    client.execute_command("XGROUP", "CONFIG", STREAM, GROUP, "ACKWAIT", 30_000, "MAXDELIVER", 5)


def work(client, name):
    for _, entries in client.xreadgroup(GROUP, name, {STREAM: ">"}, count=10, block=2000):
        for entry_id, order in entries:
            try:
                pack(order)
            except Exception as error:
                print("failed", entry_id, repr(error), flush=True)  # unacknowledged, it comes again
            else:
                client.xack(STREAM, GROUP, entry_id)


def main(url="redis://127.0.0.1:6379"):
    client = redis.Redis.from_url(url, decode_responses=True, encoding_errors="replace")
    join_group(client)
    while True:
        try:
            work(client, f"{socket.gethostname()}-{os.getpid()}")
        except (redis.ConnectionError, redis.TimeoutError) as error:
            print("reconnecting:", error, file=sys.stderr)
            time.sleep(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
