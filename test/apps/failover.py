"""Adds entries with redis-py while the leader is killed, and checks that every confirmed one is there.

Arguments: the password, and one server's address or several Sentinel addresses.
"""

import select
import sys
import time

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry
from redis.sentinel import Sentinel

password, *addresses = sys.argv[1:]
hosts = [(address.split(":")[0], int(address.split(":")[1])) for address in addresses]
if len(hosts) > 1:
    once = Retry(NoBackoff(), 0)
    sentinel = Sentinel(hosts, sentinel_kwargs={"password": password, "retry": once})
    client = sentinel.master_for("mymaster", password=password, retry=once)
else:
    client = redis.Redis(*hosts[0], password=password)

key = f"redis-py:{len(hosts)}"
confirmed = {client.xadd(key, {"n": 0})}
print("ready", flush=True)
after = 0
while after < 50:
    try:
        confirmed.add(client.xadd(key, {"n": after}))
    except redis.ConnectionError:
        # The library's own retries keep to the old address. Only a new call asks Sentinel again.
        if len(hosts) == 1:
            raise
        time.sleep(0.05)
        continue
    after += bool(select.select([sys.stdin], [], [], 0)[0])
assert confirmed <= {entry[0] for entry in client.xrange(key)}
print("ok")
