// Adds entries with ioredis while the leader is killed, and checks that every confirmed one is there.
// Arguments: the password, and one server's address or several Sentinel addresses.
import assert from "node:assert/strict";
import Redis from "ioredis";

const [password, ...addresses] = process.argv.slice(2);
const hosts = addresses.map((address) => ({ host: address.split(":")[0], port: Number(address.split(":")[1]) }));
const redis = new Redis(
  hosts.length > 1 ? { sentinels: hosts, name: "mymaster", password, sentinelPassword: password } : { ...hosts[0], password },
);
redis.on("error", () => {}); // it reconnects by itself

let killed = false;
process.stdin.on("end", () => (killed = true)).resume();
const key = `ioredis:${hosts.length}`;
const confirmed = [await redis.xadd(key, "*", "n", 0)];
console.log("ready");
for (let after = 0; after < 50; after += killed) {
  confirmed.push(await redis.xadd(key, "*", "n", after));
}
const stored = new Set((await redis.xrange(key, "-", "+")).map(([id]) => id));
assert.deepEqual(confirmed.filter((id) => !stored.has(id)), []);
console.log("ok");
redis.disconnect();
